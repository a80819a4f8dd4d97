//! The core's jobs. Each takes its options as dictionaries, and returns a [`Reply`].

use std::cell::RefCell;
use std::fmt::Display;
use std::path::PathBuf;

use graphwright::check::{self, Engine, LevelsOptions, Samples, Verdict};
use graphwright::convert::{HalfOptions, ImageInput, MergeOptions, QuantizedForm, RangeMethod, Scheme};
use graphwright::internal::jobs::{self, Host, Interface, Origin, Outcome, Report, Study};
use graphwright::target::portability_to;
use graphwright::{Result, ir};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::long_call::long_call;
use crate::model::Model;
use crate::options::{self, get};
use crate::tensors;

pub type Options<'py> = Bound<'py, PyAny>;

/// Errors name no file here: the traceback shows which model was meant.
pub const ORIGIN: Origin = Origin(None);

/// What a job has to show.
#[pyclass(frozen, get_all, module = "graphwright._native")]
pub struct Reply {
    model: Option<Py<Model>>,
    /// Whether a check that was asked for did not pass.
    rejected: bool,
    text: String,
    json: String,
}

/// Keeps a job's warnings and hints for when it is over.
#[derive(Default)]
pub struct Listener(RefCell<Vec<(String, String)>>);

impl Host for Listener {
    fn tell(&self, kind: &str, message: &dyn Display) {
        self.0.borrow_mut().push((kind.to_owned(), graphwright::internal::printable(message)));
    }
}

/// A [`long_call`] whose warnings become Python's. If it fails, its hints go into the exception's message.
pub fn hosted<T: Send>(py: Python<'_>, work: impl FnOnce(&Listener) -> Result<T> + Send) -> PyResult<T> {
    let mut told = Vec::new();
    let result = long_call(py, || {
        let listener = Listener::default();
        let result = work(&listener);
        told = listener.0.into_inner();
        result
    });
    let errors = py.import("graphwright._errors")?;
    let of_kind =
        |wanted: &str| told.iter().filter(|(kind, _)| kind == wanted).map(|(_, text)| text).collect::<Vec<_>>();
    match &result {
        Ok(_) => errors.call_method1("warn", (of_kind("warning"),))?,
        Err(error) => errors.call_method1("add_hints", (error.value(py), of_kind("hint")))?,
    };
    result
}

/// A job's result, in a form that can leave the call.
pub struct Rendered {
    model: Option<ir::Model>,
    rejected: bool,
    pub text: String,
    json: String,
}

pub fn of_report(report: &dyn Report) -> Result<Rendered> {
    Ok(Rendered { model: None, rejected: false, text: report.render(false)?, json: report.render(true)? })
}

fn of_outcome(outcome: Outcome) -> Result<Rendered> {
    let rejected = outcome.verdict.is_some_and(|verdict| verdict != Verdict::Same);
    Ok(Rendered { model: Some(outcome.model), rejected, ..of_report(&*outcome.report)? })
}

pub fn reply(py: Python<'_>, work: impl FnOnce(&Listener) -> Result<Rendered> + Send) -> PyResult<Reply> {
    let Rendered { model, rejected, text, json } = hosted(py, work)?;
    Ok(Reply { model: model.map(|model| Py::new(py, Model(model))).transpose()?, rejected, text, json })
}

#[pyfunction]
pub fn optimize(model: &Model, job: &Options, passes: &Options, comparing: &Options) -> PyResult<Reply> {
    let interface = Interface {
        dims: get(job, "dims")?,
        shapes: get(job, "shapes")?,
        dynamic_batch: get(job, "dynamic_batch")?,
        from: get(job, "inputs_at")?,
        to: get(job, "outputs_at")?,
        expose: get(job, "expose")?,
        images: images(job)?,
        rename: get(job, "rename")?,
        strip: get(job, "strip")?,
        metadata: get(job, "metadata")?,
        denotations: get(job, "denote")?,
    };
    let mut half = HalfOptions::default();
    (half.interface, half.keep) = (get(job, "fp16_interface")?, get(job, "keep_fp32")?);
    let (half, max_loss) = (get::<bool>(job, "fp16")?.then_some(half), get(job, "max_loss")?);
    let study = Study { dump: get(job, "dump")?, save_case: get(job, "save_case")? };
    let (opset, verify, output) = (get(job, "opset")?, get(job, "verify")?, get(job, "output")?);
    let (passes, comparing, tune) = (options::passes(passes)?, options::comparing(comparing)?, options::tune(job)?);
    reply(job.py(), |host| {
        let comparing = &|model: &ir::Model| comparing.of(model);
        let job = jobs::Optimize { interface, opset, passes, half, max_loss, tune, verify, comparing, study, output };
        of_outcome(job.run(model.0.clone(), ORIGIN, host)?)
    })
}

fn images(job: &Options) -> PyResult<Vec<(String, ImageInput)>> {
    let image = |(input, format): (String, String)| {
        let mut image: ImageInput = format.parse().or_raise(job.py())?;
        (image.mean, image.std) = (get(job, "mean")?, get(job, "std")?);
        Ok((input, image))
    };
    get::<Vec<_>>(job, "image_input")?.into_iter().map(image).collect()
}

#[pyfunction]
pub fn merge(first: &Model, second: &Model, job: &Options, comparing: Option<&Options>) -> PyResult<Reply> {
    let (mut options, output) = (MergeOptions::default(), get(job, "output")?);
    (options.connect, options.opset) = (get(job, "connect")?, get(job, "opset")?);
    options.keep_outputs = get(job, "keep_outputs")?;
    let comparing = comparing.map(options::comparing).transpose()?;
    reply(job.py(), |host| {
        let comparing = comparing.map(|comparing| move |model: &ir::Model| comparing.of(model));
        let verify = comparing.as_ref().map(|comparing| comparing as jobs::Comparing);
        of_outcome(jobs::Merge { options, verify, output }.run(&first.0, &second.0, host)?)
    })
}

#[pyfunction]
pub fn levels(model: &Model, ort: bool, passes: &Options, comparing: Option<&Options>) -> PyResult<Reply> {
    let mut options = LevelsOptions::default();
    (options.passes, options.ort) = (options::passes(passes)?, ort);
    let comparing = comparing.map(options::comparing).transpose()?;
    reply(passes.py(), |_| {
        options.verify = comparing.map(|comparing| comparing.of(&model.0)).transpose()?;
        if ort {
            Engine::Ort.require()?;
        }
        of_report(&jobs::levels(&model.0, &options)?)
    })
}

#[pyfunction]
pub fn verify(reference: &Model, candidate: &Model, comparing: &Options) -> PyResult<Reply> {
    let options = options::comparing(comparing)?;
    reply(comparing.py(), |_| of_report(&check::verify(&reference.0, &candidate.0, &options.of(&reference.0)?)?))
}

#[pyfunction]
pub fn portability(py: Python<'_>, model: &Model, target: &str) -> PyResult<Reply> {
    reply(py, |_| of_report(&portability_to(&model.0, target.parse()?)))
}

#[pyfunction]
pub fn repair(model: &Model, job: &Options, comparing: Option<&Options>) -> PyResult<Reply> {
    let (block_size, output) = (get(job, "block_size")?, get(job, "output")?);
    let target: String = get(job, "target")?;
    let options = comparing.map(options::comparing).transpose()?;
    reply(job.py(), |host| {
        let comparing = options.map(|options| move |model: &ir::Model| options.of(model));
        let verify = comparing.as_ref().map(|comparing| comparing as jobs::Comparing);
        of_outcome(jobs::Repair { target: target.parse()?, block_size, verify, output }.run(
            model.0.clone(),
            ORIGIN,
            host,
        )?)
    })
}

#[pyfunction]
pub fn explain(model: &Model, job: &Options, passes: &Options) -> PyResult<Reply> {
    let explain = jobs::Explain {
        opset: get(job, "opset")?,
        passes: options::passes(passes)?,
        node: get(job, "node")?,
        pass: get(job, "pass_name")?,
        shows_all: get(job, "all")?,
    };
    reply(job.py(), |host| of_report(&explain.run(model.0.clone(), ORIGIN, host)?))
}

#[pyfunction]
pub fn quantize(model: &Model, job: &Options, passes: &Options) -> PyResult<Reply> {
    let percent = get::<Option<f64>>(job, "percentile")?.unwrap_or(jobs::Quantize::DEFAULT_PERCENTILE);
    let flags = jobs::QuantizeFlags {
        scheme: get::<Option<String>>(job, "scheme")?.map(|name| match name.as_str() {
            "dynamic" => Scheme::Dynamic,
            "weights" => Scheme::Weights,
            _ => Scheme::Static,
        }),
        method: get::<Option<String>>(job, "method")?.map(|name| match name.as_str() {
            "percentile" => RangeMethod::Percentile(percent),
            "entropy" => RangeMethod::Entropy,
            "mse" => RangeMethod::Mse,
            _ => RangeMethod::MinMax,
        }),
        form: get::<Option<String>>(job, "form")?
            .map(|name| if name == "tensorrt" { QuantizedForm::TensorRt } else { QuantizedForm::Compact }),
        bits: get(job, "bits")?,
        group_size: get(job, "group_size")?,
        exclude: get(job, "exclude")?,
    };
    let quantize = jobs::Quantize {
        flags,
        passes: options::passes(passes)?,
        calibration: samples(&job.get_item("calibration")?)?,
        evaluation: samples(&job.get_item("evaluate")?)?,
        max_loss: get(job, "max_loss")?,
        cache: get(job, "cache")?,
        save_cache: get(job, "save_cache")?,
        tensorrt_table: get::<Option<PathBuf>>(job, "tensorrt_table")?.zip(get(job, "tensorrt_version")?),
        engine: options::engine(job)?,
        threads: get(job, "threads")?,
        output: get(job, "output")?,
    };
    reply(job.py(), |host| of_outcome(quantize.run(model.0.clone(), ORIGIN, host)?))
}

/// Takes dictionaries of packed arrays, and paths of files and folders.
fn samples(given: &Bound<'_, PyAny>) -> PyResult<Samples> {
    let mut samples = Samples::default();
    for item in given.try_iter()? {
        let item = item?;
        match item.cast::<PyDict>() {
            Ok(arrays) => samples.add(tensors::from_feed(arrays)?),
            Err(_) => {
                let path: PathBuf = item.extract()?;
                long_call(given.py(), || samples.add_files(&path))?;
            }
        }
    }
    Ok(samples)
}
