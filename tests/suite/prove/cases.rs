//! Rewrites that are written as text, and made by a rule that does just what the text says.
//!
//! A file has sections that start with `== HEADING`, and cases that are set apart by empty lines. The first line of a
//! case is `exact: NAME` or `rounding: NAME`. The rest is a graph in which a `|` parts the nodes of the model from those
//! of the patch. A value of the patch whose name ends in `_` replaces the model's value without that ending.

use std::collections::HashMap;

use graphwright::ir::{Model, ValueId};
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::{Answer, Node, Pass, Record, matching};
use graphwright::text;

use crate::support::in_repository;

const HEADER: &str =
    r#"<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1, "com.microsoft.nchwc" : 1, "own" : 1]> g"#;

pub(super) struct Case {
    pub heading: String,
    pub name: String,
    is_exact: bool,
    graph: String,
}

pub(super) fn read(file: &str) -> Vec<Case> {
    let text = std::fs::read_to_string(in_repository(&format!("tests/suite/prove/{file}"))).unwrap().replace('\r', "");
    let (mut heading, mut cases) = ("", Vec::new());
    for paragraph in text.split("\n\n").filter(|paragraph| !paragraph.starts_with('#')) {
        if let Some(next) = paragraph.strip_prefix("== ") {
            heading = next;
            continue;
        }
        let (title, graph) = paragraph.split_once('\n').unwrap();
        let (kind, name) = title.split_once(": ").unwrap();
        cases.push(Case { heading: heading.into(), name: name.into(), is_exact: kind == "exact", graph: graph.into() });
    }
    cases
}

impl Case {
    /// `refuted`, or the verdict in words.
    pub fn verdict(&self) -> String {
        let record = self.prove();
        match (&record.refutation, record.rewrites.first()) {
            (Some(_), _) => "refuted".into(),
            (None, Some(rewrite)) => rewrite.verdict.as_ref().unwrap().to_string(),
            (None, None) => panic!("the driver did not take `{}`: {:?}", self.name, record.declines),
        }
    }

    fn prove(&self) -> Record {
        let parse = |graph: &str| {
            text::parse(&format!("{HEADER} {graph}")).unwrap_or_else(|error| panic!("{}: {error}", self.name))
        };
        let mut model = parse(&format!("{} }}", self.graph.split_once('|').unwrap().0));
        let whole = parse(&self.graph.replace('|', ""));
        let pass = Pass::new("case", "").for_onnx_runtime().with_rule([""; 0], move |root| propose(root, &whole));
        let mut options = Options::at(Level::Extended);
        (options.only, options.stop_after, options.prove) = (vec!["case".into()], Some(1), true);
        options.custom = vec![if self.is_exact { pass.keeping_every_bit() } else { pass }];
        passes::optimize(&mut model, &options).unwrap()
    }
}

/// Adds the nodes of `whole` that the root's model lacks. The root makes the first value that they replace.
fn propose(root: Node, whole: &Model) -> Answer {
    let model = root.model();
    let mut named: HashMap<&str, ValueId> =
        model.values(model.main()).map(|value| (&*model[value].name, value)).collect();
    // The fragments that are tried as golden cases have other names.
    matching!(model[model.main()].name == whole[whole.main()].name);
    let (mut patch, mut replaced) = (root.patch(), Vec::new());
    for node in whole.nodes(whole.main()).skip(model.nodes(model.main()).count()) {
        let inputs: Vec<ValueId> =
            whole[node].inputs().iter().flatten().map(|&input| named[&*whole[input].name]).collect();
        let (op, outputs) = (whole[node].op(), whole[node].outputs());
        let made = if op.is("Identity") { inputs } else { patch.node_with_outputs(op.clone(), inputs, outputs.len()) };
        for (&output, new) in outputs.iter().flatten().zip(made) {
            let name = &*whole[output].name;
            replaced.extend(name.strip_suffix('_').map(|old| (named[old], new)));
            named.insert(name, new);
        }
    }
    matching!(model[replaced[0].0].producer() == Some(root.id));
    replaced.into_iter().for_each(|(old, new)| _ = patch.replace(old, new));
    Ok(patch)
}
