//! The differences that graphwright's contract allows.
//!
//! Its third term needs no entry: the generator gives equal sizes to axes of different inputs that share a name, and
//! not always to two axes of one input.

use graphwright::passes::Level;
use graphwright::tensor::Tensor;

use super::compare::Change;
use super::site::{Exception, Symptom, exception};

const TRANSFORMER_FUSIONS: &str = "attention attention-projections embed-layer-norm rotary-embedding skip-layer-norm \
    standard-attention standard-rotary-embedding";

const SPREADING_ALTERNATIVES: &str = "winograd conv-transpose-as-conv fourier-as-product";

pub(super) const TERMS: &[Exception] = &[
    exception("a rounding rewrite gives a number for NaN or an infinity", |site| {
        // Where the original overflows inside a pattern, the numbers that it computes from there differ too.
        let overflows = || site.yields(|x| !x.is_finite()) && !site.meets(|x| !x.is_finite());
        match site.symptom {
            Symptom::Elements(Change::FromNoNumber) => site.work.rounds,
            Symptom::Elements(Change::BetweenNumbers) => site.work.rounds && overflows(),
            _ => false,
        }
    }),
    exception("an alternative spreads NaN or an infinity", |site| {
        let has_spread = site.is("Conv ConvTranspose STFT DFT") && site.meets(|x| !x.is_finite() || x.abs() > 1e30);
        matches!(site.symptom, Symptom::Elements(_)) && site.fired(SPREADING_ALTERNATIVES) && has_spread
    }),
    exception("a fused operator refuses an empty batch that the caller passed", |site| {
        let is_fused = site.work.subject.options().level >= Level::Extended && site.fired(TRANSFORMER_FUSIONS);
        is_fused && matches!(site.symptom, Symptom::FailedRun(_)) && site.feed.values().any(Tensor::is_empty)
    }),
];
