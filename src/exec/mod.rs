//! The native engine: prepares a model once, and runs it many times.
//!
//! [`Plan::new`] flattens the model into a program. The first run with new input shapes traces that program, which
//! settles all shape arithmetic, and lowers what is left to a stage: a list of kernel calls over reused buffers.
//! Later runs only look the stage up. A node without a kernel of its own runs on the operator table's evaluator.
//!
//! ```
//! use graphwright::exec::{Options, Plan};
//! use ndarray::array;
//!
//! let model = graphwright::text::parse(
//!     r#"<ir_version: 8, opset_import: ["" : 17]>
//!        g (float[N,2] x) => (float[N,1] y) <float[2,1] w = {1, 10}> { y = MatMul(x, w) }"#,
//! )?;
//! let plan = Plan::new(&model, &Options::default())?;
//! let mut session = plan.session();
//! session.set_array("x", &array![[1f32, 2.0], [3.0, 4.0]])?;
//! session.run()?;
//! assert_eq!(session.output::<f32>("y")?, array![[21.0], [43.0]].into_dyn());
//! # Ok::<(), graphwright::Error>(())
//! ```

mod control;
mod decode;
mod expand;
mod flatten;
mod interpret;
mod layout;
mod liveness;
mod lower;
mod machine;
mod memory;
mod observe;
mod plan;
mod program;
mod quantized;
mod session;
mod signature;
mod sparse;
mod stack;
mod stage;
mod stages;
mod step;
mod steps;
#[cfg(test)]
mod tests;
mod trace;
mod weights;

pub use decode::{Decoder, untie_growing_axes};
pub(crate) use flatten::can_run;
pub(crate) use interpret::{Budget, evaluate_node, evaluate_node_on};
pub use observe::{OperandPlan, SlowOperator, StagePlan, StepPlan, Timing};
pub use plan::{Options, Plan};
pub use session::Session;
pub(crate) use signature::check_feed;
