//! The types that each operator takes, as `types.txt` lists them.

use std::fmt;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::error::{Result, ensure};
use crate::ops::{Call, Content, Fact, Op};
use crate::tensor::DType;

/// What holds a value's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Container {
    Tensor,
    Sequence,
    Optional,
    OptionalSequence,
}

/// A value's type, with the element type if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueType {
    pub container: Container,
    pub element: Option<DType>,
}

impl ValueType {
    /// `None` if not even the container is known.
    pub fn of(fact: &Fact) -> Option<ValueType> {
        let (container, inner) = match &fact.content {
            Content::Sequence(items) => (Container::Sequence, items.first()),
            Content::SequenceOf(item) => (Container::Sequence, Some(&**item)),
            Content::Optional(inner) => match ValueType::of(inner) {
                Some(ValueType { container: Container::Sequence, element }) => {
                    return Some(ValueType { container: Container::OptionalSequence, element });
                }
                _ => (Container::Optional, Some(&**inner)),
            },
            _ if fact.dtype.is_none() && fact.shape.is_none() => return None,
            _ => (Container::Tensor, Some(fact)),
        };
        Some(ValueType { container, element: inner.and_then(|inner| inner.dtype) })
    }

    fn differs_from(self, other: ValueType) -> bool {
        self.container != other.container || self.element.zip(other.element).is_some_and(|(a, b)| a != b)
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.container {
            Container::Tensor => "",
            Container::Sequence => "a sequence of ",
            Container::Optional => "an optional ",
            Container::OptionalSequence => "an optional sequence of ",
        })?;
        match self.element {
            Some(element) => write!(f, "{element}"),
            None => f.write_str("tensors"),
        }
    }
}

/// For each [`Container`], one bit for each element type's code.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TypeSet([u64; 4]);

impl TypeSet {
    pub fn contains(self, ty: ValueType) -> bool {
        self.0[ty.container as usize] & ty.element.map_or(u64::MAX, bit) != 0
    }

    /// Whether it holds plain tensors of this type.
    pub fn has_tensors_of(self, dtype: DType) -> bool {
        self.contains(ValueType { container: Container::Tensor, element: Some(dtype) })
    }

    /// The element types, in whatever container.
    pub fn elements(self) -> impl Iterator<Item = DType> {
        let codes = self.0.into_iter().fold(0, |all, codes| all | codes);
        (0..64).filter(move |code| codes >> code & 1 == 1).map(DType::from_code)
    }
}

fn bit(dtype: DType) -> u64 {
    u32::try_from(dtype.code()).ok().and_then(|code| 1u64.checked_shl(code)).unwrap_or(0)
}

/// The types of one version of an operator.
#[derive(Debug)]
pub(crate) struct Signature {
    pub since: i64,
    pub inputs: Slots,
    pub outputs: Slots,
}

/// An operator's inputs, or its outputs.
#[derive(Debug)]
pub(crate) struct Slots {
    listed: Vec<Slot>,
    last_repeats: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub types: TypeSet,
    /// Slots that share a variable must have one type.
    variable: Option<&'static str>,
}

impl Slots {
    pub fn get(&self, index: usize) -> Option<Slot> {
        self.listed.get(index).or(self.listed.last().filter(|_| self.last_repeats)).copied()
    }
}

impl Op {
    /// The types that the operator takes at a version of its domain.
    pub(crate) fn signature(&self, opset: i64) -> Option<&'static Signature> {
        self.signatures().iter().rfind(|signature| signature.since <= opset)
    }

    /// The types of each version, the oldest first.
    pub(crate) fn signatures(&self) -> &'static [Signature] {
        SIGNATURES.get(self.name).map_or(&[], Vec::as_slice)
    }
}

impl Call<'_> {
    /// Whether an input slot may hold a tensor of this type.
    pub(crate) fn takes(&self, slot: usize, dtype: DType) -> bool {
        let slot = self.op.signature(self.opset).and_then(|signature| signature.inputs.get(slot));
        slot.is_some_and(|slot| slot.types.has_tensors_of(dtype))
    }

    /// Checks the known types of the inputs, and of these outputs, against the operator's signature.
    pub(crate) fn check_types(&self, outputs: &[Fact]) -> Result<()> {
        let Some(signature) = self.op.signature(self.opset) else { return Ok(()) };
        let inputs = self.inputs.iter().enumerate().map(|(index, fact)| ("take", signature.inputs.get(index), *fact));
        let outputs =
            outputs.iter().enumerate().map(|(index, fact)| ("give", signature.outputs.get(index), Some(fact)));
        let mut bound: FxHashMap<&str, ValueType> = FxHashMap::default();
        for (verb, slot, fact) in inputs.chain(outputs) {
            let Some((slot, ty)) = slot.zip(fact.and_then(ValueType::of)) else { continue };
            ensure!(slot.types.contains(ty), "it does not {verb} {ty} at opset {}", self.opset);
            if let Some(variable) = slot.variable {
                let first = *bound.entry(variable).or_insert(ty);
                ensure!(!first.differs_from(ty), "it does not mix {first} and {ty}");
            }
        }
        Ok(())
    }
}

/// Each operator's versions, the oldest first.
static SIGNATURES: LazyLock<FxHashMap<&str, Vec<Signature>>> = LazyLock::new(|| {
    let mut reader = Reader::default();
    for line in include_str!("../types.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        reader.line(line).unwrap_or_else(|| unreachable!("types.txt is malformed: {line}"));
    }
    reader.signatures
});

#[derive(Default)]
struct Reader {
    groups: FxHashMap<&'static str, u64>,
    signatures: FxHashMap<&'static str, Vec<Signature>>,
}

impl Reader {
    fn line(&mut self, line: &'static str) -> Option<()> {
        let words: Vec<&str> = line.split(' ').collect();
        match words[..] {
            ["group", name, members] => drop(self.groups.insert(name, self.elements(members)?)),
            [name, since, inputs, outputs, ref variables @ ..] => {
                let (inputs, outputs) = (self.slots(inputs, variables)?, self.slots(outputs, variables)?);
                self.signatures.entry(name).or_default().push(Signature {
                    since: since.parse().ok()?,
                    inputs,
                    outputs,
                });
            }
            _ => return None,
        }
        Some(())
    }

    fn slots(&self, list: &'static str, variables: &[&str]) -> Option<Slots> {
        let slot = |written: &'static str| {
            let name = written.trim_end_matches('*');
            let types = variables.iter().find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='))?;
            Some(Slot { types: self.types(types)?, variable: (!written.ends_with("**")).then_some(name) })
        };
        let listed = list.split(',').filter(|&written| written != "-").map(slot).collect::<Option<_>>()?;
        Some(Slots { listed, last_repeats: list.ends_with('*') })
    }

    fn types(&self, written: &str) -> Option<TypeSet> {
        let mut set = TypeSet::default();
        for part in written.split('|').filter(|&part| part != "-") {
            let (container, elements) = match part.split_once(':') {
                None => (Container::Tensor, part),
                Some(("sequence", elements)) => (Container::Sequence, elements),
                Some(("optional", elements)) => (Container::Optional, elements),
                Some(("optional-sequence", elements)) => (Container::OptionalSequence, elements),
                Some(_) => return None,
            };
            set.0[container as usize] = self.elements(elements)?;
        }
        Some(set)
    }

    fn elements(&self, names: &str) -> Option<u64> {
        let bits = |name| self.groups.get(name).copied().or_else(|| DType::from_name(name).map(bit));
        names.split(',').try_fold(0, |all, name| Some(all | bits(name)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Operator;
    use crate::ops::{Symbols, entries};

    fn check(name: &str, opset: i64, inputs: &[Fact]) -> Result<(), String> {
        let (operator, symbols) = (Operator::new(name), Symbols::default());
        let call = Call::new(&operator, opset, inputs.iter().map(Some), 1, &symbols).unwrap();
        call.check_types(&[]).map_err(|error| error.to_string())
    }

    fn tensor(dtype: DType) -> Fact {
        Fact::new(Some(dtype), None)
    }

    #[test]
    fn every_entry_has_a_signature() {
        let missing: Vec<_> = entries().filter(|op| op.signature(op.since).is_none()).map(|op| op.name).collect();
        assert_eq!(missing, [""; 0], "run scripts/operator_types.py");
    }

    #[test]
    fn types_follow_the_opset() {
        let sequence = [Content::SequenceOf(tensor(DType::F32).into()).into()];
        assert_eq!(check("Identity", 13, &sequence).unwrap_err(), "it does not take a sequence of float at opset 13");
        assert_eq!(check("Identity", 14, &sequence), Ok(()));
        let optional = [Content::Optional(sequence[0].clone().into()).into()];
        assert!(check("Identity", 15, &optional).is_err());
        assert_eq!(check("Identity", 16, &optional), Ok(()));
        assert!(check("Relu", 13, &[tensor(DType::I32)]).is_err());
        assert_eq!(check("Relu", 14, &[tensor(DType::I32)]), Ok(()));
    }

    #[test]
    fn slots_of_one_variable_agree() {
        let mixed = [DType::F32, DType::F32, DType::F16].map(tensor);
        assert_eq!(check("Concat", 13, &mixed).unwrap_err(), "it does not mix float and float16");
        assert_eq!(check("Pow", 15, &mixed[1..]), Ok(()));
        assert_eq!(check("Concat", 13, &[tensor(DType::F32), Fact::default()]), Ok(()));
    }
}
