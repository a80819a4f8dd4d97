//! `MatMulNBits`: a MatMul whose weights have 2, 4 or 8 bits, and a scale for each block of rows.

use smallvec::smallvec;

use crate::error::{Result, ensure, unsupported};
use crate::ir::{ValueId, ValueList};
use crate::ops::Trait::Noisy;
use crate::ops::claims::cost;
use crate::ops::compute::linear::product::matmul_shape;
use crate::ops::compute::support::positive_attribute;
use crate::ops::compute::support::shaped;
use crate::ops::formula::{Formula, defined};
use crate::ops::{Builder, Call, Fact, Fallback, Op};
use crate::tensor::{DType, Tensor, element_count};

pub(in crate::ops) const OPS: &[Op] = &[defined("com.microsoft.MatMulNBits")
    .traits(&[Noisy])
    .flops(cost::product)
    .inputs(3, 6)
    .defaults(&[("bits", Fallback::Int(4)), ("weight_prepacked", Fallback::Int(0))])
    .infer(infer)
    .expand(expand)];

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let (a, sizes) = (call.input(0)?, [positive_attribute(call, "K")?, positive_attribute(call, "N")?]);
    Ok(vec![Fact::new(a.dtype, matmul_shape(a, &shaped(a.dtype, sizes.map(Into::into)))?)])
}

/// The inputs are: A, the packed columns of B, their scales, their zero points, a block for each row, and a bias.
///
/// B is stored with one byte per weight and scaled by nodes, which keeps the file small in every opset.
fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    if call.optional(4).is_some() || call.flag("weight_prepacked")? {
        return Err(unsupported!("its weights are reordered, or packed for one device"));
    }
    let [rows, columns, bits, block] = ["K", "N", "bits", "block_size"].map(|name| positive_attribute(call, name));
    let (rows, columns, bits, block) = (rows?, columns?, bits?, block?);
    ensure!(matches!(bits, 2 | 4 | 8), "it cannot have {bits} bits");
    let blocks = rows.div_ceil(block);
    let mut f = Formula::new(call, operands, builder);
    let (dtype, per_block) = (f.known_dtype()?, [columns as i64, blocks as i64, 1]);

    let levels = f.constant(unpack(call.tensor(1)?, bits, [columns, blocks, block])?);
    let zero = match call.optional(3).map(|zero| zero.dtype) {
        None => f.number(f64::from(1 << (bits - 1)))?,
        Some(Some(DType::U8)) => {
            let zero = f.constant(unpack(call.tensor(3)?, bits, [columns, blocks, 1])?);
            f.cast(zero, dtype)
        }
        Some(_) => {
            let zero = f.input(3)?;
            f.reshape(zero, per_block)
        }
    };
    let (levels, scales) = (f.cast(levels, dtype), f.input(2)?);
    let factors = [f.node("Sub", [levels, zero]), f.reshape(scales, per_block)];
    let weights = f.node("Mul", factors);
    let mut weights = f.reshape(weights, [columns as i64, -1]);
    if !rows.is_multiple_of(block) {
        weights = f.slice(weights, &[[1, 0, rows as i64]]);
    }
    let factors = [f.input(0)?, f.transpose(weights, &[1, 0])];
    let (product, bias) = (f.node("MatMul", factors), f.optional(5));
    Ok(smallvec![Some(f.add_optional(product, bias))])
}

/// One byte for each number. The low bits come first, and each entry of the first axis starts a new byte.
fn unpack(packed: &Tensor, bits: usize, shape: [usize; 3]) -> Result<Tensor> {
    let (bytes, per_byte) = (packed.values::<u8>()?, 8 / bits);
    let count = element_count(&shape)? / shape[0];
    let stride = count.div_ceil(per_byte);
    ensure!(bytes.len() == shape[0] * stride, "{} bytes do not hold {shape:?} numbers of {bits} bits", bytes.len());
    let number = |column: &[u8], at: usize| column[at / per_byte] >> (at % per_byte * bits) & u8::MAX >> (8 - bits);
    Tensor::new(&shape, bytes.chunks(stride).flat_map(|column| (0..count).map(move |at| number(column, at))).collect())
}
