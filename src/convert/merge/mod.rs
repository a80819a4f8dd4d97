//! Joining two models, so that one feeds the other.
//!
//! [`imports`] brings both to the same opsets and keeps their functions apart, and [`sizes`] checks that each connection
//! fits. The second graph is then appended to the first. Edges are ids, so inner names that clash only get a suffix.

mod imports;
mod sizes;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::ports::{find_port, ports};
use super::rename::{Hints, describe_port};
use super::{OpsetChange, constants};
use crate::error::{Context, Error, Result};
use crate::infer::{self, Facts};
use crate::ir::{Def, Model, Notes, Port, Use, ValueId};

const FIRST: &str = "the first model";
const SECOND: &str = "the second model";

/// How [`merge`] joins two models.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// Pairs of an output of the first model and the input of the second that it feeds. If a pair starts with an input
    /// of the first model, both models read that input.
    pub connect: Vec<(String, String)>,
    /// Whether the connected outputs stay outputs.
    pub keep_outputs: bool,
    /// The opset of the result. By default it is the newer of the two.
    pub opset: Option<i64>,
}

/// What [`merge`] made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// The result. Its inputs and outputs are those of the first model and then those of the second, less the connected ones.
    #[serde(skip)]
    pub model: Model,
    /// How the first and the second model were converted, if they had another opset.
    pub converted: [Option<OpsetChange>; 2],
    /// What the result does not keep, or does not check.
    pub warnings: Vec<String>,
}

/// Feeds outputs of one model into inputs of another.
///
/// # Errors
/// A name is unknown, the two ends of a connection differ in type or shape, two inputs or outputs of the result would
/// have one name, or the opsets cannot be reconciled.
pub fn merge(first: &Model, second: &Model, options: &MergeOptions) -> Result<Merged> {
    let (mut model, mut second) = (first.clone(), second.clone());
    [&mut model, &mut second].into_iter().for_each(constants::allow_unlisted);
    // A wrong name is told before a conversion can fail, and a conversion may replace values.
    connections(&model, &second, &options.connect)?;
    let converted = imports::reconcile(&mut model, &mut second, options.opset)?;
    let connected = connections(&model, &second, &options.connect)?;
    let (main, mut warnings) = (model.main(), sizes::reconcile(&mut model, &mut second, &connected)?);
    warnings.extend(merge_notes(&mut model.header.notes, &second.header.notes));
    if !second.header.notes.opaque().is_empty() {
        warnings.push(format!("the training and device information of {SECOND} is left out"));
    }
    warnings.extend(merge_notes(&mut model[main].notes, &second[second.main()].notes));

    let feeds: FxHashSet<ValueId> = connected.values().copied().filter(|_| !options.keep_outputs).collect();
    let outputs = model[main].outputs().to_vec();
    model.clear_outputs(main);
    for port in outputs.into_iter().filter(|port| !feeds.contains(&port.value())) {
        model.add_output(main, port.value(), port.info);
    }
    detach_returned_inputs(&mut second, &connected);
    check_clashes(&model, &second, &connected)?;

    // The second model's hints are taken while no name of the first can be mistaken for theirs.
    let first_hints = Hints::take(&mut model);
    let own: Vec<ValueId> = model.values(main).collect();
    let names: Vec<String> = own.iter().map(|&value| std::mem::take(&mut model[value].name)).collect();
    connected.iter().for_each(|(&input, &source)| model[source].name.clone_from(&second[input].name));
    model.import(&second, connected.into_iter().collect());
    let mut second_hints = Hints::take(&mut model);
    own.into_iter().zip(names).for_each(|(value, name)| model[value].name = name);
    for value in second_hints.yield_annotations_to(&first_hints) {
        warnings.push(format!("both models annotate `{}`; the result has the first's annotation", model[value].name));
    }
    [first_hints, second_hints].into_iter().for_each(|hints| hints.restore(&mut model));

    let facts = Facts::of(&model);
    infer::mend_declarations(&mut model, &facts);
    model.verify().context(|| "merging broke the graph, which is a bug")?;
    Ok(Merged { model, converted, warnings })
}

/// The value of the first model that each connected input of the second reads.
fn connections(first: &Model, second: &Model, names: &[(String, String)]) -> Result<IndexMap<ValueId, ValueId>> {
    if names.is_empty() {
        return Err(Error::Usage("nothing connects the two models".into()));
    }
    let mut connected = IndexMap::new();
    for (output, input) in names {
        let place = |side: &str| format!("cannot connect `{output}` to `{input}`: {side}");
        let graph = &first[first.main()];
        let sources = graph.outputs().iter().chain(graph.inputs()).map(Port::value);
        let source = find_port(first, sources, "output or input", output).context(|| place(FIRST))?;
        let targets = second[second.main()].inputs().iter().map(Port::value);
        let target = find_port(second, targets, "input", input).context(|| place(SECOND))?;
        if let Some(earlier) = connected.insert(target, source).filter(|&earlier| earlier != source) {
            let earlier = &first[earlier].name;
            return Err(Error::Usage(format!("both `{earlier}` and `{output}` are connected to the input `{input}`")));
        }
    }
    Ok(connected)
}

/// Gives each connected input that the second model returns a value of its own, which can keep the output's name.
fn detach_returned_inputs(second: &mut Model, connected: &IndexMap<ValueId, ValueId>) {
    let main = second.main();
    for (slot, port) in (0..).zip(second[main].outputs().to_vec()) {
        if connected.contains_key(&port.value()) {
            let copy = second.add_value(main, second[port.value()].name.clone());
            second.append_node(main, "Identity".into(), [Some(port.value())][..].into(), [Some(copy)][..].into());
            second.redirect(Use::Output(main, slot), copy);
        }
    }
}

fn check_clashes(first: &Model, second: &Model, connected: &IndexMap<ValueId, ValueId>) -> Result<()> {
    let taken: FxHashMap<&str, ValueId> = ports(first).map(|value| (first[value].name.as_str(), value)).collect();
    for theirs in ports(second).filter(|value| !connected.contains_key(value)) {
        let name = &second[theirs].name;
        let Some(&ours) = taken.get(name.as_str()) else { continue };
        let can_connect = second[theirs].def() == Def::Input;
        let connect =
            if can_connect { format!("connect them with --connect {name}={name}, or ") } else { String::new() };
        let (ours, theirs) = (describe_port(first, ours), describe_port(second, theirs));
        return Err(Error::Usage(format!(
            "{ours} of {FIRST} clashes with {theirs} of the second; {connect}rename one with `optimize --rename`"
        )));
    }
    Ok(())
}

/// Adds the second's doc string and metadata to the first's, and says which entries it could not.
fn merge_notes(own: &mut Notes, second: &Notes) -> Vec<String> {
    let (mut entries, mut warnings) = (own.metadata().to_vec(), Vec::new());
    let known: FxHashMap<&String, &String> = own.metadata().iter().map(|(key, value)| (key, value)).collect();
    for (key, value) in second.metadata() {
        match known.get(key) {
            None => entries.push((key.clone(), value.clone())),
            Some(&kept) if kept == value => {}
            Some(_) => warnings.push(format!("the models differ in the metadata `{key}`; the result has the first's")),
        }
    }
    let docs: IndexSet<&str> = [own.doc(), second.doc()].into_iter().flatten().filter(|doc| !doc.is_empty()).collect();
    let doc = (!docs.is_empty()).then(|| Vec::from_iter(docs).join("\n\n"));
    *own = Notes::new(doc, entries, own.opaque().to_vec().into());
    warnings
}
