//! The tables in `tables/`, which say what each target takes.
//!
//! `NAME.txt` lists a runtime's operators, and `scripts/probe_targets.py` writes all but TensorRT's. `NAME.limits.txt`
//! adds what no list shows. Both hold lines of these kinds:
//!
//! | Line | Meaning |
//! |---|---|
//! | `format 1` | The version of this format |
//! | `runtime TEXT`, `source TEXT` | The runtime with its version, and how the table was made |
//! | `opsets A-B`, `ir-version N` | The files that it loads |
//! | `group NAME TYPES` | A name for several element types |
//! | `types TYPES` | The only element types about which the table knows anything |
//! | `fallback TARGET` | Where a node runs that this table lacks |
//! | `widens float16` | Such a node runs in float if it must, between Casts |
//! | `OPERATORS A-B CONDITIONS MARK` | One way in which these operators run, from opset A to B or on |
//! | `limit OPERATORS CONDITIONS` | What they need besides |
//! | `hard-limit OPERATORS CONDITIONS` | The same, where the runtime fails instead of falling back |
//! | `fails PITFALL TEXT`, `slow PITFALL TEXT` | A [form](super::Pitfall) that it runs badly, and why |
//!
//! [`Condition`] describes the conditions, and [`Mark`] the marks.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::Target;
use super::condition::{Condition, Groups};
use super::pitfall::{Harm, Pitfall};
use crate::ir::Operator;
use crate::tensor::DType;

/// What one runtime takes.
#[derive(Debug)]
pub(super) struct Table {
    pub runtime: &'static str,
    pub source: &'static str,
    pub opsets: RangeInclusive<i64>,
    pub ir_version: i64,
    pub known_types: Option<Vec<DType>>,
    pub fallback: Option<Target>,
    pub widened: Vec<DType>,
    pub pitfalls: Vec<(Pitfall, Harm, &'static str)>,
    operators: FxHashMap<&'static str, Entry>,
}

/// All that a table says of one operator.
#[derive(Debug, Default)]
pub(super) struct Entry {
    pub kernels: Vec<Kernel>,
    pub limits: Vec<Condition>,
    pub hard_limits: Vec<Condition>,
}

/// One way in which an operator runs.
#[derive(Clone, Debug)]
pub(super) struct Kernel {
    pub opsets: RangeInclusive<i64>,
    pub conditions: Vec<Condition>,
    pub mark: Option<Mark>,
}

/// A reservation about a [`Kernel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    /// `inlined`: the runtime has no kernel, and spells the operator out when it loads the model.
    Inlined,
    /// `partly`: the runtime fails some of the operator's tests.
    Partly,
    /// `untried`: there is no test of the operator.
    Untried,
}

macro_rules! files {
    ($name:literal) => {
        concat!(include_str!(concat!("tables/", $name, ".txt")), include_str!(concat!("tables/", $name, ".limits.txt")))
    };
}

impl Target {
    /// The table, which is read when it is first needed. `any` has none.
    pub(super) fn table(self) -> Option<&'static Table> {
        static TABLES: [OnceLock<Table>; Target::ALL.len()] = [const { OnceLock::new() }; Target::ALL.len()];
        let text = match self {
            Target::Any => return None,
            Target::OrtCpu => files!("ort-cpu"),
            Target::OrtCuda => files!("ort-cuda"),
            Target::OrtWeb => files!("ort-web"),
            Target::TensorRt => files!("tensorrt"),
            Target::CoreMl => files!("coreml"),
            Target::OpenVino => files!("openvino"),
            Target::OpenCv => files!("opencv"),
            Target::Tract => files!("tract"),
            Target::Native => include_str!("tables/native.txt"),
        };
        Some(TABLES[self as usize].get_or_init(|| Table::parse(text)))
    }
}

impl Table {
    fn parse(text: &'static str) -> Table {
        let mut groups = Groups::default();
        let mut table = Table {
            runtime: "",
            source: "",
            opsets: 1..=crate::ops::NEWEST_OPSET,
            ir_version: i64::MAX,
            known_types: None,
            fallback: None,
            widened: Vec::new(),
            pitfalls: Vec::new(),
            operators: FxHashMap::default(),
        };
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            table.read(line, &mut groups).unwrap_or_else(|| unreachable!("a target's table is malformed: {line}"));
        }
        table
    }

    fn read(&mut self, line: &'static str, groups: &mut Groups) -> Option<()> {
        let (key, value) = line.split_once(' ')?;
        let (first, rest) = value.split_once(' ').unwrap_or((value, ""));
        let conditions = |words: &'static str| -> Option<Vec<Condition>> {
            words.split_whitespace().map(|word| Condition::parse(word, groups)).collect()
        };
        match key {
            "format" => (value == "1").then_some(())?,
            "runtime" => self.runtime = value,
            "source" => self.source = value,
            "opsets" => self.opsets = range(value)?,
            "ir-version" => self.ir_version = value.parse().ok()?,
            "group" => groups.define(first, rest)?,
            "types" => self.known_types = Some(groups.types(value)?),
            "fallback" => self.fallback = Some(value.parse().ok()?),
            "widens" => self.widened = groups.types(value)?,
            "fails" => self.pitfalls.push((Pitfall::named(first)?, Harm::Fails, rest)),
            "slow" => self.pitfalls.push((Pitfall::named(first)?, Harm::Slow, rest)),
            "limit" | "hard-limit" => {
                for name in first.split(',') {
                    let entry = self.operators.get_mut(name)?;
                    let limits = if key == "limit" { &mut entry.limits } else { &mut entry.hard_limits };
                    limits.extend(conditions(rest)?);
                }
            }
            names => {
                let (rest, mark) = split_mark(rest);
                let kernel = Kernel { opsets: range(first)?, conditions: conditions(rest)?, mark };
                names.split(',').for_each(|name| self.operators.entry(name).or_default().kernels.push(kernel.clone()));
            }
        }
        Some(())
    }

    pub fn entry(&self, op: &Operator) -> Option<&Entry> {
        match op.domain() {
            "" => self.operators.get(op.op_type.as_str()),
            domain => self.operators.get(format!("{domain}.{}", op.op_type).as_str()),
        }
    }
}

fn range(text: &str) -> Option<RangeInclusive<i64>> {
    let (first, last) = text.split_once('-')?;
    Some(first.parse().ok()?..=if last.is_empty() { i64::MAX } else { last.parse().ok()? })
}

fn split_mark(words: &str) -> (&str, Option<Mark>) {
    let marks = [("inlined", Mark::Inlined), ("partly", Mark::Partly), ("untried", Mark::Untried)];
    let split = marks.into_iter().find_map(|(name, mark)| Some((words.strip_suffix(name)?, Some(mark))));
    split.unwrap_or((words, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_is_read_and_names_its_source() {
        for target in &Target::ALL[1..] {
            let table = target.table().unwrap();
            assert!(!table.runtime.is_empty() && !table.source.is_empty(), "{target}");
        }
    }

    /// A misspelled name would make the target lack the operator.
    #[test]
    fn the_tables_that_were_copied_name_known_operators() {
        for target in [Target::TensorRt, Target::CoreMl] {
            for name in target.table().unwrap().operators.keys() {
                assert!(crate::ops::lookup(&Operator::new(name), 24).is_some(), "{name}");
            }
        }
    }
}
