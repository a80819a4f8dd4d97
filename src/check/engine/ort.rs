//! Running a model in ONNX Runtime, and reading back what its optimizer makes of one.

use std::path::Path;

use ort::session::RunOptions;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use tempfile::TempDir;

use super::ort_provider::Watch;
use super::{Engine, Placement, Session, SessionOptions, Tensors, ort_library, ort_values, refusal};
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::passes::Level;

/// Models with more bytes of weights go through a file. That spares a copy, and past 2 GiB nothing else works.
const IN_MEMORY_LIMIT: usize = 256 << 20;

pub(super) struct OrtSession {
    session: ort::session::Session,
    /// ONNX Runtime maps external data, so the files must outlive the session.
    _files: Option<TempDir>,
    watch: Option<Watch>,
}

pub(super) fn refused(cause: impl std::fmt::Display) -> Error {
    refusal(Engine::Ort, cause.to_string())
}

impl OrtSession {
    pub(super) fn new(model: &Model, options: &SessionOptions) -> Result<OrtSession> {
        let (model, options) = (model.clone(), options.clone());
        crate::interrupt::abandonable(move || OrtSession::open(&model, &options))
    }

    fn open(model: &Model, options: &SessionOptions) -> Result<OrtSession> {
        let Some(provider) = &options.provider else { return OrtSession::commit(builder(options)?, model) };
        let (builder, watch) = Watch::attach(builder(options)?, model, provider)?;
        Ok(OrtSession { watch: Some(watch), ..OrtSession::commit(builder, model)? })
    }

    fn commit(mut builder: SessionBuilder, model: &Model) -> Result<OrtSession> {
        if model.weight_bytes() <= IN_MEMORY_LIMIT {
            let session = builder.commit_from_memory(&crate::onnx::encode(model)?).map_err(refused)?;
            return Ok(OrtSession { session, _files: None, watch: None });
        }
        let folder = scratch_folder()?;
        let path = folder.path().join("model.onnx");
        crate::save(model, &path)?;
        Ok(OrtSession { session: builder.commit_from_file(path).map_err(refused)?, _files: Some(folder), watch: None })
    }
}

impl Session for OrtSession {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        self.watch.iter().try_for_each(|watch| watch.before_run(inputs))?;
        let convert = |(name, tensor): (&String, _)| {
            Ok((name.clone(), ort_values::to_ort(tensor).context(|| format!("input `{name}`"))?))
        };
        let inputs = inputs.iter().map(convert).collect::<Result<Vec<_>>>()?;
        let mut outputs = Tensors::new();
        let options = RunOptions::new().map_err(refused)?;
        let run = || {
            for (name, value) in self.session.run_with_options(inputs, &options).map_err(refused)? {
                ort_values::flatten(name.to_owned(), value, &mut outputs).context(|| format!("output `{name}`"))?;
            }
            Ok(())
        };
        crate::interrupt::foreign(run, || drop(options.terminate()))?;
        self.watch.iter_mut().try_for_each(|watch| watch.after_run(&mut self.session))?;
        Ok(outputs)
    }

    fn placement(&self) -> Option<&Placement> {
        self.watch.as_ref()?.placement.as_ref()
    }
}

/// The model as ONNX Runtime's own optimizer leaves it at a level, on this CPU.
pub fn ort_dump(model: &Model, level: Level) -> Result<Model> {
    let model = model.clone();
    crate::interrupt::abandonable(move || dump(&model, level))
}

fn dump(model: &Model, level: Level) -> Result<Model> {
    let folder = scratch_folder()?;
    let path = folder.path().join("dump.onnx");
    let builder = builder(&SessionOptions { threads: Some(1), engine_level: level, provider: None })?;
    drop(OrtSession::commit(dumping(builder, &path, model.weight_bytes() > IN_MEMORY_LIMIT)?, model)?);
    crate::load(&path).context(|| "ONNX Runtime's dump")
}

fn builder(options: &SessionOptions) -> Result<SessionBuilder> {
    let level = match options.engine_level {
        Level::Disable => GraphOptimizationLevel::Disable,
        Level::Basic => GraphOptimizationLevel::Level1,
        Level::Extended => GraphOptimizationLevel::Level2,
        // `Level3` stops after the layout passes.
        Level::All => GraphOptimizationLevel::All,
    };
    let mut builder = SessionBuilder::new(ort_library::environment()?).map_err(refused)?;
    builder = builder.with_optimization_level(level).map_err(refused)?;
    builder = builder.with_log_level(ort::logging::LogLevel::Fatal).map_err(refused)?;
    builder.with_intra_threads(options.threads.unwrap_or(0)).map_err(refused)
}

fn dumping(builder: SessionBuilder, path: &Path, external_data: bool) -> Result<SessionBuilder> {
    let builder = builder.with_optimized_model_path(path).map_err(refused)?;
    if !external_data {
        return Ok(builder);
    }
    builder.with_config_entry("session.optimized_model_external_initializers_file_name", "dump.data").map_err(refused)
}

pub(super) fn scratch_folder() -> Result<TempDir> {
    TempDir::with_prefix("graphwright-").context(|| "a temporary folder for ONNX Runtime")
}
