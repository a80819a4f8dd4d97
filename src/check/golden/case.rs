//! Reading a golden case.

use std::path::Path;

use bytes::Bytes;

use super::directives::Directives;
use super::expected;
use crate::check::VerifyOptions;
use crate::error::{Error, Result};
use crate::files;
use crate::inputs::{InputOptions, seed_weights};
use crate::ir::{DeclaredDim, DimSize, Model, TensorType, ValueId};
use crate::passes::{self, Level};
use crate::rewrite::Pass;
use crate::tensor::{Tensor, element_count};

/// The channel block of expected graphs, which must not depend on the CPU.
const BLOCK_SIZE: usize = 8;

/// The most that the weights without data may take together.
const MAX_SEEDED_BYTES: usize = 64 << 20;

/// A model, how to optimize it, and what should happen.
#[derive(Clone, Debug)]
pub struct Case {
    pub(super) model: Model,
    pub(super) directives: Directives,
    /// The weights that were declared without data.
    pub(super) seeded: Vec<Tensor>,
    pass: Option<Pass>,
}

impl Case {
    /// Parses a case and seeds its weights.
    pub fn read(path: &Path) -> Result<Case> {
        Case::read_with(path, &[])
    }

    /// How the case wants its inputs generated.
    pub fn input_options(&self) -> InputOptions {
        self.verify_options().generated
    }

    /// As [`Case::read`], for a case that may be about custom passes.
    pub(super) fn read_with(path: &Path, custom: &[Pass]) -> Result<Case> {
        let absolute = std::path::absolute(path)?;
        let folder = absolute.parent().and_then(Path::file_name);
        let known = passes::Options { custom: custom.to_vec(), ..passes::Options::default() };
        let pass = known.passes().find(|pass| folder.is_some_and(|folder| folder == pass.name()));
        Case::parse_with(files::as_text(&files::read(path)?)?, pass, custom)
    }

    /// As [`Case::read`], for the text of a case in the folder of `pass`.
    pub(crate) fn parse(text: &str, pass: Option<&Pass>) -> Result<Case> {
        Case::parse_with(text, pass, &[])
    }

    pub(crate) fn parse_with(text: &str, pass: Option<&Pass>, custom: &[Pass]) -> Result<Case> {
        let mut directives = Directives::parse(text)?;
        settle_passes(&mut directives, pass, custom)?;

        let (mut model, blanks) = parse_with_blanks(text)?;
        crate::infer::check_arity(&model)?;
        seed_weights(&mut model, &blanks, &directives.inputs.ranges)?;
        directives.inputs.ranges.retain(|name, _| blanks.iter().all(|&(value, _)| model[value].name != *name));
        let seeded = blanks.iter().filter_map(|&(value, _)| model[value].initializer()?.dense().cloned()).collect();
        Ok(Case { model, directives, seeded, pass: pass.cloned() })
    }

    /// A model that has all its weights, with the directives of its snapshot.
    pub(super) fn of_model(model: Model, mut directives: Directives, custom: &[Pass]) -> Result<Case> {
        directives.level = directives.level.or(directives.options.only.is_empty().then_some(Level::Basic));
        settle_passes(&mut directives, None, custom)?;
        crate::infer::check_arity(&model)?;
        Ok(Case { model, directives, seeded: Vec::new(), pass: None })
    }

    /// The model, with its weights seeded.
    pub fn model(&self) -> &Model {
        &self.model
    }

    pub(crate) fn options(&self) -> &passes::Options {
        &self.directives.options
    }

    pub(crate) fn verify_options(&self) -> VerifyOptions {
        let (generated, tolerance) = (self.directives.inputs.clone(), self.directives.tolerance);
        VerifyOptions { threads: Some(1), generated, tolerance, quick: true, ..VerifyOptions::default() }
            .after(self.options())
    }

    /// The graph as text, before and after it is optimized.
    pub(crate) fn before_and_after(&self) -> Result<[String; 2]> {
        let mut optimized = self.converted()?;
        passes::optimize(&mut optimized, self.options())?;
        Ok([expected::render(self, &self.model)?, expected::render(self, &optimized)?])
    }

    /// The model in the opset that the case asks for.
    pub(super) fn converted(&self) -> Result<Model> {
        let mut model = self.model.clone();
        self.directives.opset.map(|opset| crate::convert::to_opset(&mut model, opset)).transpose()?;
        Ok(model)
    }

    /// The pass that the case is about, if its folder is named after one.
    pub fn pass(&self) -> Option<&Pass> {
        self.pass.as_ref()
    }

    /// Whether that pass, or any if there is none, has to rewrite something.
    pub fn must_fire(&self) -> bool {
        self.directives.fires || (self.directives.declines.is_empty() && !self.directives.unchanged)
    }

    /// Whether the case holds something that has to be left alone.
    pub fn must_refuse(&self) -> bool {
        self.directives.unchanged || !self.directives.declines.is_empty()
    }
}

/// Fills in which passes run, and the level at which ONNX Runtime is asked.
fn settle_passes(directives: &mut Directives, pass: Option<&Pass>, custom: &[Pass]) -> Result<()> {
    let options = &mut directives.options;
    options.custom = custom.to_vec();
    if options.only.is_empty() && directives.opset.is_some() && pass.is_none() {
        directives.level.get_or_insert(Level::Disable);
    }
    if options.only.is_empty() && directives.level.is_none() {
        options.only = pass.map_or(custom, std::slice::from_ref).iter().map(|pass| pass.name().to_owned()).collect();
        if options.only.is_empty() {
            return Err(Error::Usage("the folder is not named after a pass, so say `# passes:` or `# level:`".into()));
        }
    }
    let chosen = options.passes().filter(|pass| options.only.iter().any(|name| name == pass.name()));
    options.level = directives.level.or(chosen.map(passes::level_of).max()).unwrap_or(Level::All);
    options.block_size.get_or_insert(BLOCK_SIZE);
    Ok(())
}

/// Parses a model with zeros for the weights that have no data, and lists those.
fn parse_with_blanks(text: &str) -> Result<(Model, Vec<(ValueId, Tensor)>)> {
    let (mut filled, mut room) = (Vec::new(), MAX_SEEDED_BYTES);
    let mut too_large = None;
    let parsed = crate::text::parse_with(text, |name, declared| {
        let (shape, length) = extent(declared)?;
        if length > room {
            too_large.get_or_insert_with(|| name.to_owned());
            return None;
        }
        let blank = Tensor::from_bytes(declared.dtype, &shape, Bytes::from(vec![0; length])).ok()?;
        room -= blank.byte_len();
        filled.push((name.to_owned(), blank.clone()));
        Some(blank)
    });
    if let Some(name) = too_large {
        let most = MAX_SEEDED_BYTES >> 20;
        return Err(Error::Limit(format!("with `{name}`, the weights without elements pass the limit of {most} MiB")));
    }
    let model = parsed?;
    let stored = model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.initializers(graph));
    let weights = stored.filter_map(|value| Some((value, model[value].initializer()?.dense()?.clone())));
    let blanks =
        weights.filter(|(value, tensor)| filled.contains(&(model[*value].name.clone(), tensor.clone()))).collect();
    Ok((model, blanks))
}

/// The shape of a declared tensor, and the bytes that it takes.
fn extent(declared: &TensorType) -> Option<(Vec<usize>, usize)> {
    let size = |dim: &DeclaredDim| match dim.size {
        DimSize::Value(size) => usize::try_from(size).ok(),
        _ => None,
    };
    let shape: Vec<usize> = declared.shape.as_ref()?.iter().map(size).collect::<Option<_>>()?;
    declared.dtype.bits()?;
    let length = element_count(&shape).ok().and_then(|count| declared.dtype.byte_len(count));
    Some((shape, length.unwrap_or(usize::MAX)))
}
