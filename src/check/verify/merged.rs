//! Checking a merged model against its two parts, run one after the other.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::determinism::ask_full_accuracy;
use crate::check::{Baseline, Verification, VerifyOptions};
use crate::error::{Context, Error, Result, invalid, unsupported};
use crate::ir::{Model, Port};
use crate::runtimes::{Engine, Session, Tensors};

/// Runs `merged` on some inputs, and `first` and then `second` on the same ones, and compares the outputs. `connect`
/// lists what [`merge`](crate::convert::merge) connected.
///
/// # Errors
/// The engine cannot run one of the three models, or a connection carries something other than a tensor.
pub fn verify_merge(
    [first, second]: [&Model; 2],
    connect: &[(String, String)],
    merged: &Model,
    options: &VerifyOptions,
) -> Result<Verification> {
    // The parts choose the engine, so that a lenient one cannot stand in where merging has broken the model.
    let settings = Default::default();
    let loads = |engine: &Engine| [first, second].into_iter().all(|part| engine.load(part, &settings).is_ok());
    let options =
        VerifyOptions { engine: options.engine.or_else(|| Engine::ALL.into_iter().find(loads)), ..options.clone() };
    let mut baseline = Baseline::new(merged, &options).context(|| "the merged model")?;
    let load = |model: &Model| -> Result<Part> {
        let mut steadied = Cow::Borrowed(model);
        ask_full_accuracy(&mut steadied);
        Ok(Part { session: baseline.load(&steadied)?, inputs: names(model, model[model.main()].inputs()) })
    };
    let parts = [load(first).context(|| "the first model")?, load(second).context(|| "the second model")?];
    let is_tensor = |name: &String| {
        let port = second[second.main()].inputs().iter().find(|port| second[port.value()].name == *name);
        port.is_none_or(|port| port.info.ty.is_none() || port.info.tensor().is_some())
    };
    if let Some((_, input)) = connect.iter().find(|(_, input)| !is_tensor(input)) {
        return Err(unsupported!("the second model cannot run by itself, since `{input}` is not a tensor"));
    }
    let mut chain = Chain { parts, connect, outputs: names(merged, merged[merged.main()].outputs()), first };
    if options.given.is_empty() {
        keep_samples_that_run(&mut baseline, &mut chain)?;
    }
    baseline.check_session(merged, &mut chain, false)
}

/// The second model may demand sizes of its inputs that the merged one cannot declare.
fn keep_samples_that_run(baseline: &mut Baseline, chain: &mut Chain) -> Result<()> {
    let mut refusal = None;
    baseline.samples.retain(|sample| chain.run(&sample.inputs).map_err(|error| refusal = Some(error)).is_ok());
    baseline.noise.truncate(baseline.samples.len());
    match refusal.filter(|_| baseline.samples.is_empty()) {
        Some(error) => Err(Error::Usage(format!(
            "the two models in turn refuse every generated input; give sizes with --dim, or --inputs: {error}"
        ))),
        None => Ok(()),
    }
}

fn names(model: &Model, ports: &[Port]) -> IndexSet<String> {
    ports.iter().map(|port| model[port.value()].name.clone()).collect()
}

struct Part {
    session: Box<dyn Session>,
    inputs: IndexSet<String>,
}

impl Part {
    fn own(&self, inputs: &Tensors) -> Tensors {
        inputs
            .iter()
            .filter(|(name, _)| self.inputs.contains(*name))
            .map(|(name, x)| (name.clone(), x.clone()))
            .collect()
    }
}

/// Two models that pass tensors by hand.
struct Chain<'a> {
    parts: [Part; 2],
    first: &'a Model,
    connect: &'a [(String, String)],
    outputs: IndexSet<String>,
}

impl Session for Chain<'_> {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        let [first, second] = &mut self.parts;
        let mut outputs = first.session.run(&first.own(inputs))?;
        let mut feed = second.own(inputs);
        for (source, input) in self.connect {
            let default = || {
                let value = self.first.initializers(self.first.main()).find(|&value| self.first[value].name == *source);
                self.first[value?].initializer()?.dense()
            };
            let tensor = outputs.get(source).or(inputs.get(source)).or_else(default);
            feed.insert(input.clone(), tensor.ok_or_else(|| invalid!("the first model gives no `{source}`"))?.clone());
        }
        outputs.retain(|name, _| self.outputs.contains(name) || self.connect.iter().all(|(source, _)| source != name));
        outputs.extend(second.session.run(&feed)?);
        Ok(outputs)
    }
}
