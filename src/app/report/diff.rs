//! The text of `diff`.

use std::collections::BTreeSet;
use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use super::table::{write_list, write_wrapped};
use super::words::{clipped, operators_of, tail};
use super::{byte_size, counted, operator_list};
use crate::check::{Change, Diff, Region};
use crate::ir::census::{Census, OpCounts};
use crate::ir::{Model, NodeId, ValueId};
use crate::tensor::Tensor;
use crate::text::print_node;

/// What fits on a screen.
const SHOWN_KINDS: usize = 16;
const SHOWN_EXAMPLES: usize = 6;
const SHOWN_LINES: usize = 24;
const SHOWN_PORTS: usize = 6;
const NAME_WIDTH: usize = 28;

#[derive(Serialize)]
pub(crate) struct DiffReport {
    same: bool,
    before: Census,
    after: Census,
    gone: OpCounts,
    new: OpCounts,
    interface: Vec<String>,
    renamed: Vec<[String; 2]>,
    common_nodes: usize,
    regions: Vec<RegionText>,
    #[serde(skip)]
    shows_all: bool,
}

#[derive(Serialize)]
struct RegionText {
    /// The same for regions that differ in the same way.
    kind: String,
    changes: BTreeSet<Change>,
    before: Vec<String>,
    after: Vec<String>,
    constants: Vec<String>,
}

impl DiffReport {
    pub(crate) fn new(first: &Model, second: &Model, diff: Diff, in_full: bool) -> DiffReport {
        let (before, after) = (Census::of(first), Census::of(second));
        DiffReport {
            same: diff.is_empty(),
            gone: before.surplus_over(&after),
            new: after.surplus_over(&before),
            before,
            after,
            regions: diff.regions.into_iter().map(|region| RegionText::new(first, second, region, in_full)).collect(),
            interface: diff.interface,
            renamed: diff.renamed,
            common_nodes: diff.common,
            shows_all: in_full,
        }
    }

    fn write_regions(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shows_all {
            return self.regions.iter().try_for_each(|region| region.write(f, 1, usize::MAX));
        }
        let mut kinds = IndexMap::<&str, Vec<&RegionText>>::new();
        self.regions.iter().for_each(|region| kinds.entry(&region.kind).or_default().push(region));
        let nodes = |alike: &[&RegionText]| alike.len() * (alike[0].before.len() + alike[0].after.len());
        kinds.sort_by(|_, a, _, b| nodes(b).cmp(&nodes(a)));
        let lines_a_side = (SHOWN_LINES / kinds.len().min(SHOWN_EXAMPLES) / 2).max(1);
        for (position, alike) in kinds.values().take(SHOWN_KINDS).enumerate() {
            alike[0].write(f, alike.len(), if position < SHOWN_EXAMPLES { lines_a_side } else { 0 })?;
        }
        let hidden = kinds.len().saturating_sub(SHOWN_KINDS);
        let is_long = |region: &RegionText| region.before.len().max(region.after.len()) > lines_a_side;
        if hidden > 0 {
            let hidden = counted(hidden, "smaller kind is", "smaller kinds are");
            writeln!(f, "\n{hidden} not shown; --all lists every region in full.")?;
        } else if kinds.len().min(SHOWN_EXAMPLES) < self.regions.len() || self.regions.iter().any(is_long) {
            writeln!(f, "\nThese are examples; --all lists every region in full.")?;
        }
        Ok(())
    }
}

impl RegionText {
    fn new(first: &Model, second: &Model, region: Region, in_full: bool) -> RegionText {
        let Region { before, after, changes, constants } = region;
        let word = |change: &Change| match change {
            Change::Attributes => "attributes",
            Change::Constants => "constants",
            Change::Operands => "operands",
        };
        let (old, new) = (operators_of(first, &before), operators_of(second, &after));
        let kind = match (before.is_empty(), after.is_empty()) {
            (true, _) => format!("new: {new}"),
            (_, true) => format!("gone: {old}"),
            _ if old == new && !changes.is_empty() => {
                format!("{old} with other {}", changes.iter().map(word).collect::<Vec<_>>().join(" and "))
            }
            _ => format!("{old} => {new}"),
        };
        let line = if in_full || changes.contains(&Change::Attributes) { print_node } else { brief_node };
        let lines = |model, nodes: &[NodeId]| nodes.iter().map(|&node| line(model, node)).collect();
        let constants = constants.into_iter().map(|pair| constant_change([first, second], pair)).collect();
        RegionText { kind, changes, before: lines(first, &before), after: lines(second, &after), constants }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, alike: usize, most_lines: usize) -> fmt::Result {
        let width = if most_lines == usize::MAX { usize::MAX } else { 116 };
        let times = if alike > 1 { format!("{alike} times: ") } else { String::new() };
        let heading = clipped(&format!("{times}{}", self.kind), usize::MAX);
        write_wrapped(f, &heading)?;
        for (sign, lines) in [('-', &self.before), ('+', &self.after), ('~', &self.constants)] {
            for (position, line) in lines.iter().take(most_lines).enumerate() {
                let is_cut = position + 1 == most_lines && lines.len() > most_lines;
                let rest = if is_cut { format!("  (and {} more)", lines.len() - most_lines) } else { String::new() };
                writeln!(f, "  {sign} {}{rest}", clipped(line, width - rest.len()))?;
            }
        }
        Ok(())
    }
}

/// A node without its attributes, and with the ends of long names.
fn brief_node(model: &Model, node: NodeId) -> String {
    let names = |slots: &[Option<ValueId>]| {
        let name = |slot: &Option<ValueId>| slot.map_or("\"\"".into(), |value| tail(&model[value].name, NAME_WIDTH));
        slots.iter().map(name).collect::<Vec<_>>().join(", ")
    };
    format!("{} = {}({})", names(model[node].outputs()), model[node].op(), names(model[node].inputs()))
}

fn constant_change(models: [&Model; 2], values: [ValueId; 2]) -> String {
    let content = |side: usize| -> Option<&Tensor> {
        let (model, value) = (models[side], &models[side][values[side]]);
        let in_node = || model[value.producer()?].op().attributes.tensor("value").ok()?;
        value.initializer().and_then(|stored| stored.dense()).or_else(in_node)
    };
    let detail = content(0).zip(content(1)).and_then(|(was, is)| {
        if was.dtype() != is.dtype() || was.shape() != is.shape() {
            return Some(format!("{} became {}", was.type_name(), is.type_name()));
        }
        let pairs = was.to_f64s().ok()?.into_iter().zip(is.to_f64s().ok()?);
        let moves = pairs.filter(|(was, is)| was.to_bits() != is.to_bits()).map(|(was, is)| (was - is).abs());
        let (count, most) = moves.fold((0, 0.0), |(count, most), moved| (count + 1, moved.max(most)));
        (count > 0)
            .then(|| format!("{count} of {} changed, by at most {most:.1e}", counted(was.len(), "element", "elements")))
    });
    format!("`{}`: {}", models[0][values[0]].name, detail.unwrap_or_else(|| "changed".into()))
}

impl fmt::Display for DiffReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let renamed = self.renamed.iter().map(|[old, new]| format!("`{old}` is now named `{new}`"));
        let remarks: Vec<String> = self.interface.iter().cloned().chain(renamed).collect();
        let shown = if self.shows_all { remarks.len() } else { SHOWN_PORTS };
        remarks.iter().take(shown).try_for_each(|remark| writeln!(f, "Interface: {}", clipped(remark, usize::MAX)))?;
        if remarks.len() > shown {
            writeln!(f, "Interface: {} more; --all lists them", remarks.len() - shown)?;
        }
        if self.same {
            return writeln!(f, "The same structure and weights, in {}.", counted(self.common_nodes, "node", "nodes"));
        }
        let [before, after] = [&self.before, &self.after].map(|census| byte_size(census.weight_bytes as u64));
        writeln!(
            f,
            "Nodes: {} before, {} after, {} in common",
            self.before.nodes, self.after.nodes, self.common_nodes
        )?;
        writeln!(f, "Weights: {before} before, {after} after")?;
        for (label, counts) in [("Gone:", &self.gone), ("New: ", &self.new)] {
            if !counts.is_empty() {
                write_list(f, label, &operator_list(counts))?;
            }
        }
        if self.regions.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{}", counted(self.regions.len(), "changed region", "changed regions"))?;
        self.write_regions(f)
    }
}
