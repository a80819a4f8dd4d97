//! Whether a standard ONNX runtime can open a model, or a named one run it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::ir::Model;
use crate::ir::census::domain_name;
use crate::ops::NEWEST_OPSET;
use crate::target::{BlockSize, Consequence, Gap, Objection, Survey, Target};

/// The verdict on one model, and its grounds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Portability {
    /// Whether every operator is standard at the model's opset, and the file follows its IR version. For a named
    /// target, whether that loads the file and runs every node, if only on the CPU.
    pub portable: bool,
    /// The runtime that the verdict is for.
    pub target: Target,
    /// The nodes that a named target does not run itself.
    pub gaps: Vec<Gap>,
    /// The domains that nodes use, in subgraphs and local functions too. The default one is `ai.onnx`.
    pub domains: Vec<DomainUse>,
    /// The operators that are not standard.
    pub operators: Vec<NonStandard>,
    /// The block size, if the model has a layout for one kind of CPU.
    pub block_size: Option<BlockSize>,
    /// Other faults that make the model not portable.
    pub faults: Vec<String>,
    /// What is worth knowing, but does not change the verdict.
    pub notes: Vec<String>,
}

/// The nodes of one domain.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DomainUse {
    /// The domain.
    pub name: String,
    /// The version that the model imports.
    pub version: Option<i64>,
    /// The number of nodes.
    pub nodes: usize,
}

/// The nodes of one operator that is not standard.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NonStandard {
    /// The operator. A name outside the default domain starts with its domain.
    pub operator: String,
    /// The version of its domain.
    pub version: Option<i64>,
    /// What speaks against it.
    pub objection: Objection,
    /// The number of nodes.
    pub nodes: usize,
    /// The name of the first of them.
    pub first: String,
}

impl Portability {
    /// What a runtime must bring, in a few words; `None` for a portable model.
    pub fn needs(&self) -> Option<String> {
        let is_onnx_runtimes = |found: &NonStandard| match found.objection {
            Objection::OnnxRuntime | Objection::BlockedLayout => true,
            _ => found.operator.ends_with("LayerNormalization"),
        };
        let needs = match self.block_size {
            _ if self.portable => return None,
            _ if self.target != Target::Any => format!("another runtime than {}", self.target.runtime()),
            _ if !self.operators.iter().all(is_onnx_runtimes) => "a runtime with its non-standard operators".into(),
            Some(size) => format!("ONNX Runtime on {}", size.cpu()),
            None if self.operators.is_empty() => "a lenient runtime".into(),
            None => "ONNX Runtime".into(),
        };
        Some(needs)
    }

    /// How many nodes a named target lacks, with this consequence.
    pub fn nodes_that(&self, consequence: Consequence) -> usize {
        self.gaps.iter().filter(|gap| gap.consequence == consequence).map(|gap| gap.nodes.len()).sum()
    }
}

/// Checks each operator against the standard at the opset that the model, or its function, imports.
pub fn portability(model: &Model) -> Portability {
    let mut operators = BTreeMap::new();
    for (node, version, objection) in super::objections(model) {
        let operator = model[node].op().to_string();
        let first = || NonStandard {
            operator: operator.clone(),
            version,
            objection,
            nodes: 0,
            first: model.label(node).into(),
        };
        operators.entry((objection, operator.clone(), version)).or_insert_with(first).nodes += 1;
    }

    let mut faults = Vec::new();
    let block_size = super::block_size(model, None).unwrap_or_else(|error| {
        faults.push(format!("The blocked layout cannot be read: {error}."));
        None
    });
    let (ir_version, unlisted) = (model.header.ir_version, model.unlisted_weights());
    if unlisted > 0 {
        faults.push(format!("IR version {ir_version} wants each weight among the inputs; {unlisted} are missing."));
    }

    let mut notes = Vec::new();
    let unused = super::unused_imports(model);
    if !unused.is_empty() {
        notes.push(format!("Imported but not used: {}.", unused.join(", ")));
    }
    notes.extend(super::lost_to_onnx_runtime(model).into_iter().map(|remark| remark + "."));
    if model.opset() > NEWEST_OPSET {
        notes.push(format!("Opset {} was checked as opset {NEWEST_OPSET}, the newest one known.", model.opset()));
    }
    Portability {
        portable: operators.is_empty() && faults.is_empty(),
        target: Target::Any,
        gaps: Vec::new(),
        domains: domains(model),
        operators: operators.into_values().collect(),
        block_size,
        faults,
        notes,
    }
}

/// Checks each node against the table of a target. For `any` this is [`portability`].
pub fn portability_to(model: &Model, target: Target) -> Portability {
    let standard = portability(model);
    let Some(table) = target.table() else { return standard };
    let survey = Survey::of(model, target);
    let refusal = target.check_loads(model).err();
    let faults: Vec<String> = refusal.iter().map(|refusal| format!("{refusal}.")).collect();
    let mut found = Portability { target, gaps: survey.gaps(model), faults, ..standard };
    found.portable = found.faults.is_empty() && found.nodes_that(Consequence::Fails) == 0;
    found.notes = survey.reservations(target).chain([format!("The table's source: {}", table.source)]).collect();
    found
}

fn domains(model: &Model) -> Vec<DomainUse> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for node in model.all_nodes() {
        *counts.entry(model[node].op().domain()).or_default() += 1;
    }
    let imports = || std::iter::once(&model.header.opsets).chain(model.functions.iter().map(|f| &f.opsets));
    let describe = |(domain, nodes): (&str, usize)| DomainUse {
        name: domain_name(domain).into(),
        version: imports().find_map(|opsets| opsets.version(domain)),
        nodes,
    };
    counts.into_iter().map(describe).collect()
}
