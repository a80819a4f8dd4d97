//! Which checks one sample gets. A long run spreads the slow ones over its seeds.

use graphwright::passes::{self, Level};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::loaders::Sizes;
use super::{OPSETS, Subject};

/// The share of seeds for which a built-in pass is also checked alone. The levels check it for all.
const ALONE_SHARE: f64 = 0.25;
const HALF_SHARE: f64 = 0.15;
const EXTERNAL_SHARE: f64 = 0.03;

/// The share of seeds for which tract runs single passes and conversions too, and not just level `basic`.
const TRACT_SHARE: f64 = 0.02;

pub(super) struct Scope {
    /// The passes that are not checked alone.
    pub skipped: Vec<String>,
    /// The subjects beside inference and single passes.
    pub subjects: Vec<Subject>,
    pub tract_sizes: Vec<Sizes>,
    pub tract_runs_all: bool,
}

impl Scope {
    /// Every check, for a sample of this opset.
    pub fn full(own: i64) -> Scope {
        let native = [Level::Extended, Level::All].map(Subject::Native);
        let conversions = other_opsets(own).chain([Subject::Half, Subject::External]);
        Scope {
            skipped: Vec::new(),
            subjects: always().chain(native).chain(conversions).collect(),
            tract_sizes: vec![Sizes::Declared, Sizes::Fixed],
            tract_runs_all: true,
        }
    }

    pub fn of_seed(seed: u64, own: i64) -> Scope {
        // The sample was drawn from the same seed, and these choices must not follow its own.
        let random = &mut Pcg64::seed_from_u64(seed.rotate_left(32) ^ 1);
        let mut subjects: Vec<Subject> = always().collect();
        subjects.extend([Level::Extended, Level::All].choose(random).copied().map(Subject::Native));
        subjects.extend(other_opsets(own).choose(random));
        subjects.extend(random.random_bool(HALF_SHARE).then_some(Subject::Half));
        subjects.extend(random.random_bool(EXTERNAL_SHARE).then_some(Subject::External));
        Scope {
            subjects,
            tract_sizes: vec![if random.random() { Sizes::Declared } else { Sizes::Fixed }],
            tract_runs_all: random.random_bool(TRACT_SHARE),
            skipped: passes::all()
                .filter(|_| !random.random_bool(ALONE_SHARE))
                .map(|pass| pass.name().into())
                .collect(),
        }
    }
}

fn always() -> impl Iterator<Item = Subject> {
    let levels = Level::ALL[1..].iter().copied().map(Subject::Level);
    [Subject::Exact].into_iter().chain(levels).chain([Subject::Standard, Subject::Native(Level::Disable)])
}

fn other_opsets(own: i64) -> impl Iterator<Item = Subject> {
    OPSETS.filter(move |&opset| OPSETS.contains(&own) && opset != own).map(Subject::Opset)
}
