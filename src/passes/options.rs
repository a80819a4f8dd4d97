//! Choosing passes.

use super::catalogue::{find_among, level_of};
use super::{Level, decompose};
use crate::error::{Error, Result};
use crate::rewrite::Pass;
use crate::rewrite::choices::Choices;
use crate::target::Target;

/// What [`optimize`](super::optimize) should do. The default is level `basic`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Run the passes of this level and below.
    pub level: Level,
    /// Where the result will run. No rewrite brings in what the target lacks, or runs more slowly, and
    /// what it lacks is decomposed where possible.
    pub target: Target,
    /// If not empty, run these passes instead, whatever their level.
    pub only: Vec<String>,
    /// Leave these passes out.
    pub skip: Vec<String>,
    /// Leave out the passes that may change rounding.
    pub exact_only: bool,
    /// Treat initializers that are also graph inputs as constants, and take them off the inputs.
    pub freeze_initializers: bool,
    /// The bytes of constants that rewriting may add. The default is 1% of the weights, and at least 256 KiB.
    pub growth_budget: Option<u64>,
    /// The channels per block of the NCHWc layout. The default suits this CPU.
    pub block_size: Option<usize>,
    /// Leave the nodes of these names as they are. See [`Model::find_nodes`](crate::ir::Model::find_nodes) for what a name may be.
    pub keep: Vec<String>,
    /// Stop once this many rewrites are done. Optimizing is deterministic, so this replays the start of a full run,
    /// with the same ids.
    pub stop_after: Option<usize>,
    /// Take it on trust that inputs used as attention masks hold only 0 and 1, as ONNX Runtime's optimizer does.
    pub binary_masks: bool,
    /// Take it on trust that no batch or sequence that the caller passes is empty, as the levels above `basic` do.
    pub nonempty_inputs: bool,
    /// Let level `basic` bring in standard operators that some runtimes lack, such as Attention. The command's
    /// `--opset` sets this. A higher level allows them too, and so does naming the passes in `only`. A named `target`
    /// gets those that it is known to run without being asked.
    pub uncommon_operators: bool,
    /// [Check each rewrite](crate::prove) before it is made, and put its verdict in the record. The run ends ahead of
    /// the first one that is refuted, so the model stays right.
    pub prove: bool,
    /// Passes of the caller's own. They run in every stage, ahead of the built-in ones, and are chosen like those:
    /// a portable one from level `basic`, any other from `extended`.
    pub custom: Vec<Pass>,
    /// The alternatives to apply and the passes to leave out, as [tuning](crate::tune) has found them.
    pub choices: Choices,
}

impl Options {
    /// The defaults at another level.
    pub fn at(level: Level) -> Options {
        Options { level, ..Options::default() }
    }

    /// Asking for an opset asks for its operators too.
    pub(crate) fn for_opset(&self, opset: Option<i64>) -> Options {
        Options { uncommon_operators: self.uncommon_operators || opset.is_some(), ..self.clone() }
    }

    /// Whether these options run a pass.
    pub fn selects(&self, pass: &Pass) -> bool {
        self.selects_if(!pass.is_alternative() || self.choices.name(pass), pass)
    }

    /// As [`Options::selects`], given whether the pass is due at its level. In a survey, every alternative is.
    pub(super) fn selects_if(&self, is_due: bool, pass: &Pass) -> bool {
        let among = |names: &[String]| names.iter().any(|name| name == pass.name());
        let wanted = if self.only.is_empty() { level_of(pass) <= self.level && is_due } else { among(&self.only) };
        let is_left_out = self.choices.leave_out(pass) || among(&self.skip) || self.lacks_target_for(pass);
        wanted && !is_left_out && (pass.is_exact() || !self.exact_only)
    }

    fn lacks_target_for(&self, pass: &Pass) -> bool {
        self.target == Target::Any && pass.name() == decompose::PASS.name()
    }

    /// The flag that turns a pass off, in words; `None` if it runs.
    pub(crate) fn why_not(&self, pass: &Pass) -> Option<String> {
        if self.selects(pass) {
            None
        } else if self.skip.iter().any(|name| name == pass.name()) {
            Some("--skip leaves it out".into())
        } else if self.exact_only && !pass.is_exact() {
            Some("--exact leaves it out".into())
        } else if self.lacks_target_for(pass) {
            Some("it needs a --target".into())
        } else if self.choices.leave_out(pass) {
            Some("tuning has left it out".into())
        } else if self.only.is_empty() && level_of(pass) <= self.level {
            Some("it is an alternative, which --tune times".into())
        } else if self.only.is_empty() {
            Some(format!("it needs --level {}", level_of(pass)))
        } else {
            Some("--passes does not name it".into())
        }
    }

    /// The custom passes, then the built-in ones, whether or not they are selected.
    pub(crate) fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.custom.iter().chain(super::all().map(|pass| pass as &Pass))
    }

    /// The custom or built-in pass of this name.
    ///
    /// # Errors
    /// Suggests the nearest name.
    pub fn find_pass(&self, name: &str) -> Result<&Pass> {
        find_among(self.passes(), name)
    }

    pub(crate) fn check(&self) -> Result<()> {
        for name in self.custom.iter().map(Pass::name) {
            if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == ',') {
                return Err(Error::Usage(format!("{name:?} cannot name a pass: use one word, without commas")));
            }
            if self.passes().filter(|pass| pass.name() == name).count() > 1 {
                let other = if super::find(name).is_ok() { "a built-in pass" } else { "another custom pass" };
                return Err(Error::Usage(format!("the name `{name}` is taken by {other}")));
            }
        }
        let chosen = self.choices.0.iter().map(|choice| &choice.pass);
        self.only.iter().chain(&self.skip).chain(chosen).try_for_each(|name| self.find_pass(name).map(drop))?;
        match self.block_size {
            None | Some(8 | 16) => Ok(()),
            Some(size) => Err(Error::Usage(format!("the block size must be 8 (AVX2) or 16 (AVX-512), not {size}"))),
        }
    }
}
