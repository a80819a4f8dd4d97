//! Golden cases, changed at random. They sit right on each rule's pattern, so small edits reach its near misses.

mod constants;
mod interface;
mod nodes;

use std::collections::BTreeMap;
use std::path::Path;

use graphwright::Result;
use graphwright::check::generate_trial_inputs;
use graphwright::check::golden::{Case, find_cases};
use graphwright::check::{InputOptions, Tensors};
use graphwright::ir::{AttrValue, DimSize, Model};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::edit::{declare_ranks, declared_sizes, forget_shapes};
use crate::sample::Sample;

/// One random edit. `None` means that the model has no place for it.
type Mutation = fn(&mut Mutator) -> Option<()>;

/// The edits, with how often each is chosen.
const MUTATIONS: [(u32, Mutation); 14] = [
    (3, constants::change_element),
    (3, constants::reshape),
    (1, constants::make_input),
    (2, nodes::swap_operands),
    (3, nodes::change_attribute),
    (2, nodes::borrow_attribute),
    (1, nodes::change_operator),
    (1, nodes::rewire),
    (1, nodes::omit_operand),
    (3, nodes::add_step),
    (2, interface::expose),
    (3, interface::change_dim),
    (2, interface::change_type),
    (2, interface::change_opset),
];

/// The golden cases.
pub struct Corpus {
    cases: Vec<(Model, InputOptions)>,
    /// Every attribute that some case gives to an operator.
    attributes: BTreeMap<String, Vec<(String, AttrValue)>>,
}

struct Mutator<'a> {
    corpus: &'a Corpus,
    model: Model,
    random: Pcg64,
    /// The sizes that an edit has hidden behind a name.
    hidden_sizes: BTreeMap<String, usize>,
}

impl Corpus {
    /// Reads the cases below a folder, except those whose answers are random.
    pub fn read(folder: &Path) -> Result<Corpus> {
        let mut corpus = Corpus { cases: Vec::new(), attributes: BTreeMap::new() };
        for path in find_cases(folder)? {
            let case = Case::read(&path)
                .map_err(|error| graphwright::Error::Invalid(format!("{}: {error}", path.display())))?;
            let model = case.model();
            let operators: Vec<_> = model.all_nodes().into_iter().map(|node| model[node].op()).collect();
            if operators.iter().any(|op| op.op_type.starts_with("Random") || op.is("Bernoulli") || op.is("Multinomial"))
            {
                continue;
            }
            for op in operators.iter().filter(|op| op.attributes.graphs().next().is_none()) {
                let known = corpus.attributes.entry(op.to_string()).or_default();
                known.extend(op.attributes.iter().map(|(name, found)| (name.to_owned(), found.value.clone())));
            }
            corpus.cases.push((model.clone(), case.input_options()));
        }
        Ok(corpus)
    }

    /// The mutant that a seed stands for; `None` if no inputs can be made for it.
    pub fn mutant(&self, seed: u64) -> Option<Sample> {
        let mut random = Pcg64::seed_from_u64(seed);
        let (model, inputs) = self.cases.choose(&mut random)?;
        let mut mutator = Mutator { corpus: self, model: model.clone(), random, hidden_sizes: BTreeMap::new() };
        forget_shapes(&mut mutator.model);
        let wanted = mutator.one_of(&[0, 1, 1, 1, 1, 2, 2, 2, 3, 5]);
        // `take` stops the attempts as soon as enough have found a place.
        (0..4 * wanted).filter_map(|_| mutator.mutate()).take(wanted).for_each(drop);
        mutator.model.make_names_unique();
        mutator.model.verify().ok()?;
        declare_ranks(&mut mutator.model);
        let feeds = vec![mutator.feed(inputs, 0)?, mutator.feed(inputs, 1)?];
        Some(Sample { model: mutator.model, feeds })
    }
}

impl Mutator<'_> {
    fn mutate(&mut self) -> Option<()> {
        let total: u32 = MUTATIONS.iter().map(|&(weight, _)| weight).sum();
        let mut chosen = MUTATIONS.iter().flat_map(|&(weight, mutation)| (0..weight).map(move |_| mutation));
        chosen.nth(self.random.random_range(0..total) as usize)?(self)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        choices.choose(&mut self.random).copied()
    }

    fn one_of<T: Copy, const N: usize>(&mut self, choices: &[T; N]) -> T {
        choices[self.random.random_range(0..N)]
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    /// Inputs as the golden case has them, sometimes at other sizes or with special values.
    fn feed(&mut self, given: &InputOptions, trial: usize) -> Option<Tensors> {
        let mut options = given.clone();
        options.seed = self.random.random();
        let sizes = self.model.required_inputs().flat_map(|port| declared_sizes(&port.info));
        let names: Vec<String> =
            sizes.filter_map(|size| if let DimSize::Param(name) = size { Some(name.clone()) } else { None }).collect();
        options.dims.retain(|name, _| names.contains(name));
        for name in names {
            if self.chance(0.15 * trial as f64) {
                options.dims.insert(name, self.one_of(&[0, 1, 1, 1, 2, 3]));
            } else if let Some(&size) = self.hidden_sizes.get(&name) {
                options.dims.entry(name).or_insert(size);
            }
        }
        let mut feed = generate_trial_inputs(&self.model, &options, trial).ok()?;
        if self.chance(0.1) {
            for tensor in feed.values_mut().filter(|tensor| tensor.dtype().is_float()) {
                *tensor = constants::with_special_values(self, tensor)?;
            }
        }
        Some(feed)
    }
}
