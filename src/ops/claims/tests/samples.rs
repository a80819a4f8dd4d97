//! The calls on which claims are tested.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::error::Result;
use crate::ir::Operator;
use crate::ops::{Call, Class, Fact, Op, Symbols, entries, lookup};
use crate::tensor::{DType, Tensor};

/// One call on constants.
#[derive(Clone, Debug)]
pub struct Sample {
    pub op: Operator,
    pub opset: i64,
    pub inputs: Vec<Option<Tensor>>,
    pub outputs: usize,
}

impl Sample {
    pub fn entry(&self) -> &'static Op {
        lookup(&self.op, self.opset).unwrap()
    }

    pub fn with_call<R>(&self, act: impl FnOnce(&Call) -> R) -> R {
        let facts: Vec<Option<Fact>> = self.inputs.iter().map(|input| input.clone().map(Fact::from)).collect();
        let symbols = Symbols::default();
        act(&Call::new(&self.op, self.opset, facts.iter().map(Option::as_ref), self.outputs, &symbols).unwrap())
    }

    pub fn evaluate(&self) -> Result<Vec<Tensor>> {
        self.with_call(|call| call.evaluate())
    }

    /// The first result.
    #[track_caller]
    pub fn result(&self) -> Tensor {
        self.evaluate().unwrap_or_else(|error| panic!("{self:?}: {error}")).remove(0)
    }

    pub fn input(&self, slot: usize) -> &Tensor {
        self.inputs[slot].as_ref().unwrap()
    }

    pub fn with_input(&self, slot: usize, tensor: Tensor) -> Sample {
        let mut changed = self.clone();
        changed.inputs[slot] = Some(tensor);
        changed
    }

    /// The same call after a function is applied to each element of one input.
    pub fn mapped(&self, slot: usize, function: impl Fn(f64) -> f64) -> Sample {
        let old = self.input(slot);
        let numbers: Vec<f64> = old.to_f64s().unwrap().into_iter().map(function).collect();
        self.with_input(slot, Tensor::from_f64s(old.dtype(), old.shape(), &numbers).unwrap())
    }
}

/// The listed calls, and each elementwise operator on the first of float, int32, uint8 and bool that it takes.
pub fn all() -> Vec<Sample> {
    let mut rng = Pcg64::seed_from_u64(1);
    let lines = include_str!("calls.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut samples: Vec<Sample> = lines.flat_map(|line| parse(line, &mut rng)).collect();
    for op in elementwise_entries() {
        let mut dtypes = [DType::F32, DType::I32, DType::U8, DType::Bool].into_iter();
        samples.push(dtypes.find_map(|dtype| elementwise(op, dtype, &mut rng)).unwrap());
    }
    samples
}

pub fn elementwise_entries() -> impl Iterator<Item = &'static Op> {
    entries().filter(|op| matches!(op.class, Class::Unary | Class::Broadcasting))
}

/// A call on operands that broadcast, if the operator takes this type for its last one.
pub fn elementwise(entry: &Op, dtype: DType, rng: &mut Pcg64) -> Option<Sample> {
    let count = if entry.class == Class::Unary { 1 } else { entry.min_inputs.max(2) };
    let slots = &entry.signature(entry.since)?.inputs;
    let takes = |slot| slots.get(slot).is_some_and(|slot| slot.types.has_tensors_of(dtype));
    let shapes: [&[usize]; 3] = [&[3, 4, 3], &[4, 1], &[3]];
    let operand = |slot| Some(random(if takes(slot) { dtype } else { DType::Bool }, shapes[slot], false, rng));
    let op = match Operator::new(entry.name) {
        op if op.is("Cast") => op.with("to", i64::from(DType::F64.code())),
        op if op.is("BitCast") => op.with("to", i64::from(dtype.code())),
        op if op.is("BitShift") => op.with("direction", "LEFT"),
        op if op.is("Mod") => op.with("fmod", 1),
        op => op,
    };
    let fits = takes(count - 1) && (takes(0) || entry.name == "Where");
    fits.then(|| Sample { op, opset: entry.since, inputs: (0..count).map(operand).collect(), outputs: 1 })
}

/// Floats lie within ±3, and integers between 1 and 3.
fn random(dtype: DType, shape: &[usize], is_positive: bool, rng: &mut Pcg64) -> Tensor {
    let draw = |_| match dtype {
        DType::Bool => rng.random_range(0..2).into(),
        _ if dtype.is_float() => rng.random_range(if is_positive { 0.1 } else { -3.0 }..3.0),
        _ => rng.random_range(1..4).into(),
    };
    Tensor::from_f64s(dtype, shape, &(0..shape.iter().product()).map(draw).collect::<Vec<f64>>()).unwrap()
}

fn parse(line: &str, rng: &mut Pcg64) -> Vec<Sample> {
    let parts: Vec<&str> = line.split(" ; ").collect();
    let (opset, outputs) = parts[0].split_once(' ').unwrap();
    let (names, attributes) = parts[1].split_once(' ').unwrap_or((parts[1], ""));
    let inputs: Vec<_> = parts[2..].iter().map(|&text| (text != "-").then(|| operand(text, rng))).collect();
    let graph = format!("<ir_version: 8, opset_import: [\"\" : 13]> g () => (float y) {{ y = Op {attributes} () }}");
    let model = crate::text::parse(&graph).unwrap();
    let sample = |name| {
        let mut op = Operator::new(name);
        op.attributes = model[model.all_nodes()[0]].op().attributes.clone();
        let opset = if op.domain().is_empty() { opset.parse().unwrap() } else { 1 };
        Sample { op, opset, inputs: inputs.clone(), outputs: outputs.parse().unwrap() }
    };
    names.split('|').map(sample).collect()
}

fn operand(text: &str, rng: &mut Pcg64) -> Tensor {
    let ((name, rest), is_positive) = (text.trim_start_matches('+').split_once('[').unwrap(), text.starts_with('+'));
    let (dtype, (sizes, values)) = (DType::from_name(name).unwrap(), rest.split_once(']').unwrap());
    let shape: Vec<usize> = sizes.split_terminator(',').map(|size| size.parse().unwrap()).collect();
    let Some(values) = values.strip_prefix('=') else { return random(dtype, &shape, is_positive, rng) };
    Tensor::from_f64s(dtype, &shape, &values.split(',').map(|value| value.parse().unwrap()).collect::<Vec<_>>())
        .unwrap()
}
