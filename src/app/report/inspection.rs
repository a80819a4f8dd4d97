//! The text of `inspect`.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use super::plan::write_plan;
use super::table::{Table, write_list};
use super::words::clipped;
use super::{byte_size, counted, operator_list};
use crate::bench::Cost;
use crate::exec::StagePlan;
use crate::ir::census::{Census, domain_name};
use crate::ir::{Model, Port};
use crate::text::print_type;

/// How many inputs, outputs and metadata entries are shown, each. A decoder has dozens.
const SHOWN_ROWS: usize = 8;

#[derive(Serialize)]
pub(crate) struct InspectionReport {
    ir_version: i64,
    opsets: IndexMap<String, i64>,
    producer_name: Option<String>,
    producer_version: Option<String>,
    model_domain: Option<String>,
    model_version: Option<i64>,
    doc: Option<String>,
    metadata: Vec<(String, String)>,
    inputs: Vec<PortText>,
    outputs: Vec<PortText>,
    #[serde(flatten)]
    census: Census,
    subgraphs: usize,
    functions: usize,
    /// The elements of all stored tensors, by type.
    parameters: BTreeMap<String, usize>,
    cost: Cost,
    pub(crate) graph: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) plan: Option<Vec<StagePlan>>,
    #[serde(skip)]
    shows_all: bool,
}

#[derive(Serialize)]
struct PortText {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    denotation: Option<String>,
    axis_denotations: Vec<Option<String>>,
    has_default: bool,
}

impl PortText {
    fn new(model: &Model, port: &Port, is_input: bool) -> PortText {
        let axes = port.info.tensor().and_then(|tensor| tensor.shape.as_ref()).into_iter().flatten();
        PortText {
            name: model[port.value()].name.clone(),
            ty: print_type(model, &port.info),
            denotation: port.info.ty.as_ref().and_then(|ty| given(&ty.denotation)),
            axis_denotations: axes.map(|axis| given(&axis.denotation)).collect(),
            has_default: is_input && model[port.value()].initializer().is_some(),
        }
    }

    fn remarks(&self) -> String {
        let axes: Vec<_> = self.axis_denotations.iter().map(|axis| axis.as_deref().unwrap_or("-")).collect();
        let axes = self.axis_denotations.iter().any(Option::is_some).then(|| format!("[{}]", axes.join(",")));
        let default = self.has_default.then(|| "has a default".to_owned());
        [self.denotation.clone(), axes, default].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn given(text: &Option<String>) -> Option<String> {
    text.clone().filter(|text| !text.is_empty())
}

impl InspectionReport {
    pub(crate) fn new(model: &Model, cost: Cost, shows_all: bool) -> InspectionReport {
        let (header, main) = (&model.header, &model[model.main()]);
        let mut parameters = BTreeMap::new();
        model
            .stored_tensors()
            .for_each(|tensor| *parameters.entry(tensor.dtype().to_string()).or_default() += tensor.len());
        let named = |(domain, version): (&str, i64)| (domain_name(domain).into(), version);
        InspectionReport {
            ir_version: header.ir_version,
            opsets: header.opsets.iter().map(named).collect(),
            producer_name: given(&header.producer_name),
            producer_version: given(&header.producer_version),
            model_domain: given(&header.domain),
            model_version: header.model_version,
            doc: given(&header.notes.doc().map(str::to_owned)),
            metadata: header.notes.metadata().to_vec(),
            inputs: main.inputs().iter().map(|port| PortText::new(model, port, true)).collect(),
            outputs: main.outputs().iter().map(|port| PortText::new(model, port, false)).collect(),
            census: Census::of(model),
            subgraphs: model.roots().map(|root| model.nested_graphs(root).len() - 1).sum(),
            functions: model.functions.len(),
            parameters,
            cost,
            graph: None,
            plan: None,
            shows_all,
        }
    }

    fn limit(&self, usual: usize) -> usize {
        if self.shows_all { usize::MAX } else { usual }
    }

    fn write_header(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "IR version:    {}", self.ir_version)?;
        let opsets: Vec<_> = self.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect();
        write_list(f, "Opsets:       ", &opsets)?;
        let producer = [&self.producer_name, &self.producer_version].into_iter().flatten().cloned();
        let producer = Some(producer.collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty());
        let fields = [
            ("Producer:", producer.or_else(|| Some("not stated".into()))),
            ("Model version:", Some(self.model_version.map_or("not stated".into(), |version| version.to_string()))),
            ("Model domain:", self.model_domain.clone()),
            ("Description:", self.doc.clone()),
        ];
        let metadata = self.metadata.iter().map(|(key, value)| ("Metadata:", Some(format!("{key} = {value}"))));
        for (label, text) in fields.into_iter().chain(metadata.take(self.limit(SHOWN_ROWS))) {
            text.map_or(Ok(()), |text| writeln!(f, "{label:14} {}", clipped(&text, self.limit(100))))?;
        }
        self.write_rest(f, self.metadata.len(), "entries")
    }

    fn write_rest(&self, f: &mut fmt::Formatter<'_>, count: usize, what: &str) -> fmt::Result {
        match count.saturating_sub(self.limit(SHOWN_ROWS)) {
            0 => Ok(()),
            rest => writeln!(f, "and {rest} more of the {what}; --all lists them"),
        }
    }

    fn write_ports(&self, f: &mut fmt::Formatter<'_>, kind: &str, ports: &[PortText]) -> fmt::Result {
        let mut table = Table::new([kind, "type", ""]);
        let mut ports: Vec<_> = ports.iter().collect();
        ports.sort_by_key(|port| port.has_default);
        for port in ports.iter().take(self.limit(SHOWN_ROWS)) {
            table.row([&port.name, &port.ty, &port.remarks()].map(|cell| clipped(cell, usize::MAX)));
        }
        write!(f, "\n{table}")?;
        self.write_rest(f, ports.len(), &format!("{kind}s"))
    }

    fn write_cost(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cost { flops, operators, sizes, uncounted } = &self.cost;
        let mut shares: Vec<_> = operators.iter().map(|(name, own)| (name, 100.0 * own / flops)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        let shares =
            shares.iter().filter(|(_, share)| *share >= 1.0).map(|(name, share)| format!("{name} {share:.0}%"));
        let total = format!("{}{} in one run", if *uncounted > 0 { "at least " } else { "" }, quantity(*flops));
        write_list(f, "FLOPs:        ", &std::iter::once(total).chain(shares).collect::<Vec<_>>())?;
        if !sizes.is_empty() {
            let mut sizes: Vec<_> = sizes.iter().map(|(name, size)| format!("{name}={size}")).collect();
            sizes.push("which --dim and --shape change".into());
            write_list(f, "               at", &sizes)?;
        }
        if *uncounted > 0 {
            let nodes = counted(*uncounted, "node", "nodes");
            writeln!(f, "               without {nodes} whose operator or sizes are unknown before a run")?;
        }
        Ok(())
    }
}

/// As in `22.6 M`.
fn quantity(count: f64) -> String {
    let unit = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(scale, _)| count >= scale);
    unit.map_or(count.to_string(), |(scale, name)| format!("{:.1} {name}", count / scale))
}

impl fmt::Display for InspectionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(graph) = &self.graph {
            return f.write_str(graph);
        }
        if let Some(stages) = &self.plan {
            return write_plan(f, stages);
        }
        self.write_header(f)?;
        self.write_ports(f, "input", &self.inputs)?;
        self.write_ports(f, "output", &self.outputs)?;
        let mut nodes = vec![self.census.nodes.to_string()];
        if self.subgraphs > 0 {
            nodes.push(format!("with {}", counted(self.subgraphs, "subgraph", "subgraphs")));
        }
        if self.functions > 0 {
            nodes.push(format!("with {}", counted(self.functions, "function", "functions")));
        }
        write_list(f, "\nNodes:        ", &nodes)?;
        write_list(f, "Operators:    ", &operator_list(&self.census.operators))?;
        let total = quantity(self.parameters.values().sum::<usize>() as f64);
        let mut parameters = vec![format!("{total} in {}", byte_size(self.census.weight_bytes as u64))];
        parameters.extend(self.parameters.iter().map(|(dtype, &count)| format!("{dtype} {}", quantity(count as f64))));
        write_list(f, "Parameters:   ", &parameters)?;
        self.write_cost(f)
    }
}
