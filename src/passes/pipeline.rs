//! Running the chosen passes on a model from start to finish.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::catalogue::{STAGES, Stage};
use super::{Level, Options, cleanup, control, decompose};
use crate::error::{Context, Result};
use crate::infer;
use crate::ir::{DeclaredDim, DimSize, Model, NodeId, Use, ValueId, ValueInfo};
use crate::rewrite::choices::{Alternatives, Choice, EVERY_LAYER};
use crate::rewrite::{Driver, OLDEST_OPSET, OVERRIDABLE, Pass, Proving, Record, Settings, Watcher};
use crate::target::Target;

/// The default growth budget of a model with few weights.
const LEAST_GROWTH_BUDGET: u64 = 256 << 10;

/// Optimizes a model in place, and returns the record of what was done and declined.
///
/// # Errors
/// An unknown name of a pass or node, or a malformed node is refused before anything changes, and so is an opset that
/// the target does not load. With custom passes or a named target, any error leaves the model as it was.
pub fn optimize(model: &mut Model, options: &Options) -> Result<Record> {
    let original = (!options.custom.is_empty() || options.target != Target::Any).then(|| model.clone());
    let outcome = optimize_watched(model, options, None);
    if let (Err(_), Some(original)) = (&outcome, original) {
        *model = original;
    }
    outcome
}

/// As [`optimize`], showing the model to a watcher around each rewrite.
pub(crate) fn optimize_watched(model: &mut Model, options: &Options, watcher: Option<Watcher>) -> Result<Record> {
    run(model, options, Alternatives::Chosen(options.choices.clone()), watcher)
}

/// Optimizes a model, and also records the alternatives that are on offer but not chosen.
pub(crate) fn survey(model: &mut Model, options: &Options) -> Result<Record> {
    run(model, options, Alternatives::Surveyed(options.choices.clone()), None)
}

fn run(model: &mut Model, options: &Options, alternatives: Alternatives, watcher: Option<Watcher>) -> Result<Record> {
    let is_survey = alternatives.is_survey();
    let runs = |pass: &Pass| if is_survey { options.selects_if(true, pass) } else { options.selects(pass) };
    options.check()?;
    options.target.check_loads(model)?;
    infer::check_arity(model)?;
    let keep = kept_nodes(model, &options.keep)?;
    // Until IR version 4, every initializer had to be listed as an input, and none could be overridden.
    let lists_weights = model.header.ir_version < 4;
    if options.freeze_initializers && !lists_weights {
        model.freeze_defaults();
    }
    if !options.passes().any(runs) {
        return Ok(Record::default());
    }
    if crate::onnx::has_training_info(model) {
        let hint = "no pass ran: the model's training_info updates its weights, so they are not constants";
        return Ok(Record { hints: vec![hint.into()], ..Record::default() });
    }
    let listed = if lists_weights { model.freeze_defaults() } else { Vec::new() };

    let settings = Settings {
        growth_budget: options
            .growth_budget
            .unwrap_or_else(|| (model.weight_bytes() as u64 / 100).max(LEAST_GROWTH_BUDGET)),
        block_size: options.block_size,
        keep,
        stop_after: options.stop_after,
        binary_masks: options.binary_masks,
        nonempty_inputs: options.nonempty_inputs,
        level: options.level,
        target: options.target,
        uncommon_operators: options.uncommon_operators || !options.only.is_empty(),
        names_passes: !options.only.is_empty(),
        alternatives,
        proving: if options.prove { Proving::On } else { Proving::Off },
    };
    let first_new = model.node_capacity();
    let mut driver = Driver::new(model, settings);
    if let Some(watcher) = watcher {
        driver.watch(watcher);
    }
    let mut standing: Vec<&Pass> = options.custom.iter().filter(|pass| options.selects(pass)).collect();
    let stages: Vec<_> = STAGES.iter().map(|stage| (stage, chosen_in(stage, runs))).collect();
    for (stage, passes) in &stages {
        let kept = standing.len();
        standing.extend(passes);
        driver.run(&standing)?;
        if !stage.stays_on {
            standing.truncate(kept);
        }
    }
    let passing = stages.iter().filter(|(stage, _)| !stage.stays_on).flat_map(|(_, passes)| passes);
    for pass in passing.filter(|pass| pass.is_portable() && !pass.is_alternative()) {
        if standing.iter().all(|known| known.name() != pass.name()) {
            standing.push(pass);
        }
    }
    driver.run_on_fresh_facts(&standing)?;
    let (mut record, facts) = driver.finish();

    if options.selects(&cleanup::dead_code::PASS) || options.selects(&control::inline_functions::PASS) {
        remove_uncalled_functions(model);
    }
    if lists_weights {
        list_weights_as_inputs(model, listed.into_iter().map(|port| (port.value(), port.info)).collect());
    }
    infer::mend_declarations(model, &facts);
    if !record.rewrites.is_empty() {
        infer::declare_needed_sizes(model, &facts);
    }
    let has_decomposed = || record.rewrites.iter().any(|rewrite| rewrite.pass == decompose::PASS.name());
    if options.target.is_onnx_runtime() && has_decomposed() {
        infer::check_new_nodes_load(model, first_new)?;
        infer::withdraw_disputed_sizes(model, &facts);
    }
    model.verify().context(|| "the optimizer broke the graph, which is a bug")?;
    record.hints = hints(model, options, &record);
    Ok(record)
}

fn chosen_in(stage: &Stage, runs: impl Fn(&Pass) -> bool) -> Vec<Pass> {
    let chosen = stage.passes.iter().filter(|(_, pass)| runs(pass));
    chosen.map(|&(level, pass)| pass.clone().built_in(level)).collect()
}

fn kept_nodes(model: &Model, names: &[String]) -> Result<Vec<NodeId>> {
    let find = |name: &String| model.find_nodes(&model.nested_nodes(model.main()), name);
    Ok(names.iter().map(find).collect::<Result<Vec<_>>>()?.concat())
}

fn remove_uncalled_functions(model: &mut Model) {
    if model.functions.is_empty() {
        return;
    }
    let mut called = FxHashSet::default();
    let mut pending = vec![model.main()];
    while let Some(graph) = pending.pop() {
        let callees = model.nested_nodes(graph).into_iter().filter_map(|node| model.function(model[node].op()));
        pending.extend(callees.map(|function| function.body).filter(|&body| called.insert(body)));
    }
    model.functions.retain(|function| called.contains(&function.body));
}

/// A subgraph's inputs are positional, so its constants move to the main graph to be listed there.
fn list_weights_as_inputs(model: &mut Model, mut declared: FxHashMap<ValueId, ValueInfo>) {
    let main = model.main();
    let stored = model.nested_graphs(main).into_iter().flat_map(|graph| model.initializers(graph));
    for value in stored.collect::<Vec<_>>() {
        let Some(tensor) = model[value].constant() else { continue };
        let shape = tensor.shape().iter().map(|&size| DeclaredDim::from(DimSize::Value(size as i64))).collect();
        let info = declared.remove(&value).unwrap_or(ValueInfo::of_tensor(tensor.dtype(), Some(shape)));
        copy_where_returned(model, value);
        model.hoist_constant(value, main);
        model.add_input(value, info);
    }
    model.make_names_unique();
}

/// A subgraph may not return a value of an outer graph as it is.
fn copy_where_returned(model: &mut Model, value: ValueId) {
    for reader in model[value].uses().to_vec() {
        if let Use::Output(graph, _) = reader
            && graph != model.main()
        {
            let copy = model.add_value(graph, model[value].name.clone());
            model.append_node(graph, "Identity".into(), smallvec![Some(value)], smallvec![Some(copy)]);
            model.redirect(reader, copy);
        }
    }
}

fn hints(model: &Model, options: &Options, record: &Record) -> Vec<String> {
    let mut hints = Vec::new();
    let blocked = record.declines.iter().filter(|decline| decline.reason.ends_with(OVERRIDABLE)).count();
    if blocked > 0 {
        hints.push(format!(
            "initializers that are also graph inputs blocked {blocked} of the rewrites; \
             if no caller feeds them, use --freeze-initializers"
        ));
    }
    let offered: FxHashSet<_> = record.offers.iter().map(|offer| &offer.choice).collect();
    let is_idle = |choice: &&Choice| choice.layer != EVERY_LAYER && !offered.contains(choice);
    for Choice { pass, layer, form } in options.choices.0.iter().filter(is_idle) {
        hints.push(format!("the tuning chooses {pass} ({form}) for {layer}, which is not on offer here; tune again"));
    }
    let higher = Options { level: Level::Extended, ..options.clone() };
    for pass in options.custom.iter().filter(|pass| !options.selects(pass) && higher.selects(pass)) {
        hints.push(format!("{} is not portable, so it runs only from level extended", pass.name()));
    }
    let (opset, newest) = (model.opset(), crate::ops::NEWEST_OPSET);
    if opset != 0 && !(OLDEST_OPSET..=newest).contains(&opset) {
        hints.push(format!(
            "the passes know opsets {OLDEST_OPSET} to {newest}, so operators of opset {opset} were left alone"
        ));
    }
    hints
}
