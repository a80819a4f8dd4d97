//! `GatherBlockQuantized`: a Gather from a table whose entries have 2, 4 or 8 bits, and a scale for each block.

use half::f16;
use smallvec::smallvec;

use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::Fallback::Int;
use crate::ops::compute::quantized::Codes;
use crate::ops::compute::support::{Number, filled, positive_attribute, require_elements};
use crate::ops::formula::Formula;
use crate::ops::{Builder, Call, Dims, Fact, Op, Role, Trait, normalize_axis};
use crate::tensor::{DType, Shape, Tensor};

const ROW: Role =
    Role::Index(|call| call.int("gather_axis").ok().and_then(|axis| call.size(0, axis)).into_iter().collect());

pub(in crate::ops) const OPS: &[Op] = &[Op::new("com.microsoft.GatherBlockQuantized", 1)
    .traits(&[Trait::Dequantizes])
    .roles(&[Role::Data, ROW])
    .nonstandard()
    .inputs(3, 4)
    .defaults(&[("bits", Int(4)), ("block_size", Int(128)), ("gather_axis", Int(0)), ("quantize_axis", Int(1))])
    .infer(infer)
    .evaluate(evaluate)
    .expand(expand)];

/// How many entries an element of the table holds. Only bytes hold several, along the last axis.
fn entries_per_element(call: &Call, dtype: DType) -> Result<usize> {
    match (dtype, call.int("bits")?) {
        (DType::U8, bits @ (2 | 4 | 8)) => Ok(8 / bits as usize),
        (DType::U8, bits) => Err(invalid!("it cannot have {bits} bits")),
        _ => Ok(1),
    }
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let (table, dtype) = (call.input(0)?, call.input(2)?.dtype);
    let (Some(shape), Some(stored), Some(indices)) = (&table.shape, table.dtype, &call.input(1)?.shape) else {
        return Ok(vec![Fact::new(dtype, None)]);
    };
    let (axis, mut shape) = (normalize_axis(call.int("gather_axis")?, shape.len())?, shape.clone());
    let last = shape.len() - 1;
    shape[last] = &shape[last] * entries_per_element(call, stored)? as i64;
    let gathered: Dims = shape[..axis].iter().chain(indices).chain(&shape[axis + 1..]).cloned().collect();
    Ok(vec![Fact::new(dtype, Some(gathered))])
}

/// A constant table, which is dequantized only where it is read.
#[derive(Clone, Debug)]
pub(crate) struct BlockTable {
    levels: Codes,
    /// Counted in entries.
    shape: Shape,
    scales: Tensor,
    zeros: Option<Codes>,
    /// The zero point if none is given.
    usual_zero: i32,
    gather_axis: usize,
    quantize_axis: usize,
    block: usize,
    /// The zero points that are stored along the quantized axis. In bytes, each run is padded to whole ones.
    zeros_len: usize,
}

impl BlockTable {
    /// Fails unless the table, its scales and its zero points are constants that fit together.
    pub fn of(call: &Call) -> Result<BlockTable> {
        require_elements(call, [0])?;
        let (table, scales, zeros) = (call.tensor(0)?, call.tensor(2)?, call.optional_tensor(3)?);
        if !matches!((table.dtype(), scales.dtype()), (DType::U8 | DType::U4 | DType::I4, DType::F32 | DType::F16)) {
            return Err(unsupported!("a table of {} with scales of {}", table.dtype(), scales.dtype()));
        }
        let axis = |name| normalize_axis(call.int(name)?, table.rank());
        let (gather_axis, quantize_axis, block) =
            (axis("gather_axis")?, axis("quantize_axis")?, positive_attribute(call, "block_size")?);
        let (packing, is_bytes) = (entries_per_element(call, table.dtype())?, table.dtype() == DType::U8);
        ensure!(!is_bytes || quantize_axis + 1 == table.rank(), "bytes must be quantized along their last axis");
        let mut shape = Shape::from(table.shape());
        shape[quantize_axis] *= packing;
        let mut expected = shape.clone();
        expected[quantize_axis] = shape[quantize_axis].div_ceil(block);
        ensure!(*scales.shape() == *expected, "the scales need shape {expected:?}, but have {:?}", scales.shape());
        expected[quantize_axis] = expected[quantize_axis].div_ceil(packing);
        let zeros_fit = zeros.is_none_or(|zeros| *zeros.shape() == *expected && zeros.dtype() == table.dtype());
        ensure!(zeros_fit, "the zero points need the table's type, and shape {expected:?}");

        let codes = |tensor: &Tensor| if is_bytes { Ok(Codes::packed(tensor, 8 / packing)) } else { Codes::of(tensor) };
        Ok(BlockTable {
            levels: codes(table)?,
            shape,
            scales: scales.clone(),
            zeros: zeros.map(codes).transpose()?,
            usual_zero: if is_bytes { 1 << (8 / packing - 1) } else { 0 },
            gather_axis,
            quantize_axis,
            block,
            zeros_len: expected[quantize_axis] * packing,
        })
    }

    /// Fills `y` with the entries at these indices.
    pub fn gather(&self, indices: impl Iterator<Item = i64> + Clone, y: &mut [f32]) -> Result<()> {
        let (size, len) = (self.shape[self.gather_axis], self.shape[self.gather_axis + 1..].iter().product());
        let mut slices = y.chunks_exact_mut(len);
        for outer in 0..self.shape[..self.gather_axis].iter().product() {
            for (index, slice) in indices.clone().zip(&mut slices) {
                let position = normalize_axis(index, size)
                    .map_err(|_| invalid!("index {index} is outside an axis of size {size}"))?;
                self.dequantize((outer * size + position) * len, slice);
            }
        }
        Ok(())
    }

    /// Dequantizes consecutive entries, in runs that share a scale.
    fn dequantize(&self, mut entry: usize, mut y: &mut [f32]) {
        let (size, inner) =
            (self.shape[self.quantize_axis], self.shape[self.quantize_axis + 1..].iter().product::<usize>());
        while !y.is_empty() {
            let (outer, position, within) = (entry / inner / size, entry / inner % size, entry % inner);
            let parameter = |len: usize| (outer * len + position / self.block) * inner + within;
            let scale = self.scale(parameter(size.div_ceil(self.block)));
            let zero = self.zeros.as_ref().map_or(self.usual_zero, |zeros| zeros.get(parameter(self.zeros_len)));
            let shared = if inner == 1 { (self.block - position % self.block).min(size - position) } else { 1 };
            let (run, rest) = y.split_at_mut(shared.min(y.len()));
            run.iter_mut().zip(entry..).for_each(|(y, entry)| *y = (self.levels.get(entry) - zero) as f32 * scale);
            (entry, y) = (entry + run.len(), rest);
        }
    }

    /// Weights in a mapped file lie at any address.
    fn scale(&self, index: usize) -> f32 {
        match self.scales.dtype() {
            DType::F16 => bytemuck::pod_read_unaligned::<f16>(&self.scales.bytes()[2 * index..][..2]).to_f32(),
            _ => bytemuck::pod_read_unaligned(&self.scales.bytes()[4 * index..][..4]),
        }
    }
}

fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    let (table, (dtype, shape)) = (BlockTable::of(call)?, call.output_layout(0)?);
    let mut y = filled(&shape, 0f32)?;
    table.gather(call.tensor(1)?.to_i64s()?.into_iter(), &mut y)?;
    Ok(vec![f32::store(dtype, &shape, y)?])
}

/// The table is stored with one byte per entry, and only the gathered entries are scaled.
fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let (table, mut f) = (BlockTable::of(call)?, Formula::new(call, operands, builder));
    let BlockTable { gather_axis, quantize_axis, block, .. } = table;
    let (dtype, indices) = (table.scales.dtype(), f.input(1)?);
    f.dtype = Some(dtype);
    let along = |axis: i64| Operator::new("Gather").with("axis", axis);
    let blocks = f.ints((0..table.shape[quantize_axis]).map(|position| (position / block) as i64).collect::<Vec<_>>());
    let for_each_entry = |f: &mut Formula, parameters: ValueId| {
        if gather_axis == quantize_axis {
            let repeated = f.node(along(quantize_axis as i64), [parameters, blocks]);
            return f.node(along(gather_axis as i64), [repeated, indices]);
        }
        // Counted from the end, a later axis stays where it is whatever the rank of the indices.
        let axis = quantize_axis as i64 - if quantize_axis > gather_axis { table.shape.len() as i64 } else { 0 };
        let gathered = f.node(along(gather_axis as i64), [parameters, indices]);
        f.node(along(axis), [gathered, blocks])
    };
    let levels = f.constant(table.levels.to_bytes(&table.shape)?);
    let levels = f.node(along(gather_axis as i64), [levels, indices]);
    let zeros = match &table.zeros {
        Some(zeros) => {
            let mut shape = table.shape.clone();
            shape[quantize_axis] = table.zeros_len;
            let zeros = f.constant(zeros.to_bytes(&shape)?);
            let zeros = for_each_entry(&mut f, zeros);
            f.cast(zeros, dtype)
        }
        None => f.number(table.usual_zero.into())?,
    };
    let (levels, scales) = (f.cast(levels, dtype), f.input(2)?);
    let factors = [f.node("Sub", [levels, zeros]), for_each_entry(&mut f, scales)];
    Ok(smallvec![Some(f.node("Mul", factors))])
}
