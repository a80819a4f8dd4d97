//! Checking each rewrite by itself, on the model in which it happens.
//!
//! The driver shows every patch here before it applies it. The nodes that go and the nodes that come are read as two
//! small graphs over the same operands, and the rewrite is *proved* if a [`Method`] shows that they are equal for all
//! values and sizes. Otherwise both graphs are run on many operands, which leaves it *tested* or *refuted*.
//!
//! Nothing here knows a pass or takes a rule's word. It trusts the operator table, and the inference that is built on it.
//!
//! ```
//! use graphwright::passes::{Options, optimize};
//! use graphwright::rewrite::Pass;
//!
//! let mut model = graphwright::text::parse(
//!     r#"<ir_version: 8, opset_import: ["" : 17]>
//!        g (float[N] x) => (float[N] y) { a = Abs(x)  y = Exp(a) }"#,
//! )?;
//! let mut options = Options::default();
//! options.prove = true;
//! options.custom.push(Pass::new("drop-abs", "Wrong").with_rule(["Abs"], |abs| abs.forward(abs.input(0)?)));
//! let proof = optimize(&mut model, &options)?.proof();
//! assert_eq!(proof.refutation.unwrap().pass, "drop-abs");
//! # Ok::<(), graphwright::Error>(())
//! ```

// To follow one rewrite: `region` and `downstream` choose the nodes around a `proposal`, and `reading` turns them into
// a `claim`. `methods` show that its two sides are equal, and `conditions` that the new one cannot fail. `testing`
// does the rest.

mod claim;
mod conditions;
mod downstream;
mod elements;
mod meaning;
mod methods;
mod precision;
mod proposal;
mod reading;
mod region;
mod testing;
mod verdict;

pub(crate) use proposal::{Contract, Proposal};
pub(crate) use testing::Memory;
pub use verdict::{Counts, Method, Proof, Refutation, Verdict};

use crate::error::Result;
use crate::ir::Model;
use region::Region;

/// How many nodes upstream of a rewrite a proof looks, tried in turn. A twin or a producer is seldom further away.
const PROOF_DEPTHS: [usize; 3] = [0, 1, 3];

/// What checking a rewrite comes to.
pub(crate) enum Finding {
    /// The rewrite may be made.
    Stands(Verdict),
    Refuted(Box<Refutation>),
}

/// Checks one rewrite. `fails_on` tells whether its pass is refuted on another model too, which chooses the golden case.
pub(crate) fn check(
    proposal: &Proposal,
    memory: &mut Memory,
    fails_on: &dyn Fn(Model) -> Result<bool>,
) -> Result<Finding> {
    crate::support::interrupt::check()?;
    let demand = proposal.demand();
    // Replacements that are right one by one are right together, so the nodes behind them are a later resort.
    let mut reruns = vec![Vec::new(), downstream::between(proposal, &[])];
    reruns.extend(downstream::meeting(proposal).map(|node| downstream::between(proposal, &[node])));
    reruns.dedup();
    for rerun in &reruns {
        for depth in PROOF_DEPTHS {
            let region = Region::for_proof(proposal, rerun, depth);
            if let Some(method) = methods::prove(&reading::read(proposal, &region), demand) {
                return Ok(Finding::Stands(Verdict::Proved(method)));
            }
            if region.is_whole {
                break;
            }
        }
    }
    testing::test(proposal, memory, fails_on)
}
