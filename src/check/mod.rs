//! Running models and comparing their outputs.
//!
//! [`verify()`] holds one model against another, [`levels()`] does so for each level of one model, and [`golden`] for
//! a folder of test cases. All three start from a reference model's outputs on an [`Engine`].

mod bisect;
mod diff;
pub mod golden;
mod levels;
pub(crate) mod verify;

pub use bisect::{Bisection, ChangedTensor, bisect};
pub use diff::{Change, Diff, Region, diff};
pub(crate) use levels::levels_with;
pub use levels::{LevelOutcome, LevelsOptions, levels};
pub use verify::batch::{BatchCheck, verify_batch};
pub use verify::compare::Difference;
pub use verify::merged::verify_merge;
pub use verify::tolerance::Tolerance;
pub use verify::verification::{OutputCheck, Trial, Verdict, Verification};
pub use verify::{VerifyOptions, verify};

pub(crate) use self::verify::baseline::Baseline;
// What a check takes and runs on is defined in private modules, and has its one public path here.
pub use crate::inputs::{InputOptions, Samples, Sizes, generate_inputs, generate_trial_inputs};
pub use crate::ir::census::{Census, OpCounts};
pub use crate::quantize::{
    LayerLoss, LossMeasure, OutputLoss, QuantizationLoss, RuntimeLayers, calibrate, quantization_loss, runtime_layers,
};
pub use crate::runtimes::ort::host_ort_in_process;
pub use crate::runtimes::{
    Bounds, BuildPrecision, Engine, PlacedNode, Placement, Provider, ProviderOptions, Session, SessionOptions,
    ShapeProfile, Tensors, ort_dump,
};
pub use crate::target::{DomainUse, NonStandard, Portability, portability};
