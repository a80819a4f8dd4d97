//! Reading MatMul, FusedMatMul and Einsum alike, and finding the products on either side of a Softmax.

use super::sizes::Sizes;
use super::strides::moves_data;
use crate::ops::{Dims, FusedMatMul, Trait, einsum_as_matmul};
use crate::passes::near_miss::{stop_unless, stopped, upstream};
use crate::rewrite::{Match, Node, Value};

/// The operators that multiply matrices. Only the first three fuse, and the others are reported as near misses.
pub const PRODUCTS: &[&str] = &[
    "MatMul",
    "Einsum",
    "com.microsoft.FusedMatMul",
    "Gemm",
    "MatMulInteger",
    "QLinearMatMul",
    "com.microsoft.MatMulIntegerToFloat",
    "com.microsoft.DynamicQuantizeMatMul",
];

/// `Transpose<order>(scale · MatMul(left, right))`.
pub struct Product<'a> {
    pub node: Node<'a>,
    pub factors: [Factor<'a>; 2],
    pub scale: f64,
    pub order: Vec<usize>,
}

/// `Transpose<order>(value)`.
#[derive(Clone)]
pub struct Factor<'a> {
    pub value: Value<'a>,
    pub order: Vec<usize>,
}

impl<'a> Product<'a> {
    /// Reads a product of two stacks of matrices, with 3 axes each or 4.
    pub fn of(node: Node<'a>) -> Match<Product<'a>> {
        let operands = node.operands().ok().filter(|_| PRODUCTS[..3].iter().any(|name| node.is(name)));
        let [left, right] = operands.ok_or_else(|| stopped(node, "a MatMul or an Einsum of two float tensors"))?;
        let rank = left.rank()?;
        let are_stacks = matches!(rank, 3 | 4) && right.rank()? == rank;
        stop_unless!(are_stacks, node, "operands that both have 3 axes or 4, not {} and {}", left.fact(), right.fact());
        let (scale, [left_order, right_order, order]) = if node.is("Einsum") {
            let orders = einsum_as_matmul(&node.call()?);
            (1.0, orders.ok_or_else(|| stopped(node, "an equation that multiplies two stacks of matrices"))?)
        } else {
            let FusedMatMul { alpha, layouts: [left, right] } = FusedMatMul::of(&node.call()?)?;
            (alpha.into(), [left.permutation(rank), right.permutation(rank), (0..rank).collect()])
        };
        let factors = [Factor { value: left, order: left_order }, Factor { value: right, order: right_order }];
        Ok(Product { node, factors, scale, order })
    }
}

impl<'a> Factor<'a> {
    /// A value with four axes, as it is.
    pub fn plain(value: Value<'a>) -> Factor<'a> {
        Factor { value, order: vec![0, 1, 2, 3] }
    }

    /// With its last two axes swapped.
    pub fn transposed(mut self) -> Factor<'a> {
        let rank = self.order.len();
        self.order.swap(rank - 2, rank - 1);
        self
    }

    pub fn shape(&self, sizes: &Sizes) -> Match<Dims> {
        let stored = sizes.shape(self.value)?;
        Ok(self.order.iter().map(|&axis| stored[axis].clone()).collect())
    }
}

pub fn is_product(node: Node) -> bool {
    PRODUCTS.iter().any(|name| node.is(name))
}

/// The Softmax that stands between an earlier product and this one, however much else does.
pub fn softmax_before(product: Node) -> Option<Node> {
    let operands = product.inputs().filter(|operand| !operand.is_stored());
    let mut softmaxes =
        operands.flat_map(|operand| upstream(operand, is_small_step)).flat_map(|x| x.made_by("Softmax"));
    softmaxes.find(|softmax| softmax.optional(0).is_some_and(follows_product))
}

/// Whether a value comes from a product, with only small steps in between.
pub fn follows_product(value: Value) -> bool {
    upstream(value, is_small_step).into_iter().filter_map(Value::producer).any(is_product)
}

/// Whether a model may have this node between a product and a Softmax, and still mean attention.
pub fn is_small_step(node: Node) -> bool {
    let changes_type = [Trait::Converts, Trait::Quantizes, Trait::Dequantizes].into_iter().any(|kind| node.has(kind));
    changes_type
        || moves_data(node)
        || ["Concat", "Conv", "Pad", "Trilu", "Dropout", "DynamicQuantizeLinear"].iter().any(|name| node.is(name))
        || node.call().is_ok_and(|call| call.is_elementwise())
}
