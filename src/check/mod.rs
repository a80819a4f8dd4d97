//! Running models and comparing their answers.
//!
//! [`verify`] holds one model against another, [`levels`] does so for each level of one model, and [`golden`] for
//! a folder of test cases. All three stand on a baseline: a model's answers on an [`Engine`].

mod baseline;
mod batch;
mod bench;
mod bisect;
mod census;
mod channels;
mod compare;
mod cost;
mod diff;
mod engine;
mod evidence;
pub mod golden;
pub(crate) mod inputs;
mod interface;
mod judging;
mod levels;
mod lineage;
mod noise;
mod nudge;
mod portability;
mod quantization;
mod samples;
mod sampling;
mod steady;
mod tolerance;
mod verification;
mod verify;
mod weighing;

pub(crate) use baseline::Baseline;
#[doc(hidden)]
pub use batch::{BatchCheck, verify_batch};
pub(crate) use bench::{BenchOptions, BenchRow, Ratio, StepTime, bench};
pub use bisect::{Bisection, ChangedTensor, bisect};
pub(crate) use census::domain_name;
pub use census::{Census, OpCounts};
pub use compare::Difference;
pub(crate) use cost::Cost;
pub use diff::{Change, Diff, Region, diff};
#[doc(hidden)]
pub(crate) use engine::ort;
pub use engine::{
    Bounds, BuildPrecision, Engine, PlacedNode, Placement, Provider, ProviderOptions, Session, SessionOptions,
    ShapeProfile, Tensors, ort_dump,
};
pub use inputs::{InputOptions, Sizes, generate_inputs};
pub(crate) use inputs::{prefer_usual_shapes, read_inputs};
pub(crate) use levels::levels_with;
pub use levels::{LevelOutcome, LevelsOptions, levels};
pub use portability::{DomainUse, NonStandard, Portability, portability};
pub use quantization::{LayerLoss, OutputLoss, QuantizationLoss, calibrate, quantization_loss};
pub use samples::Samples;
pub use tolerance::Tolerance;
pub use verification::{OutputCheck, Trial, Verdict, Verification};
pub use verify::{VerifyOptions, verify};
