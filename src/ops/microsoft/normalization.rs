//! ONNX Runtime's layer normalizations: alone, after a residual sum, and after a sum of embeddings.

use smallvec::smallvec;

use crate::dim::Dim;
use crate::error::{Result, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::{Noisy, Normalizes, StaysSmall};
use crate::ops::claims::axes;
use crate::ops::compute::statistics::normalization::layer_axes;
use crate::ops::compute::support::{dims_of, shaped};
use crate::ops::formula::{self, Formula, rank_of};
use crate::ops::{Builder, Call, Fact, LayerNormalization, Op, Role};
use crate::tensor::{DType, Tensor};

const PLAIN: Op = Op::new("LayerNormalization", 1)
    .traits(&[Noisy, Normalizes, StaysSmall])
    .axes(layer_axes)
    .nonstandard()
    .inputs(2, 3)
    .defaults(&[("axis", Int(-1)), ("epsilon", Float(1e-5)), ("stash_type", Int(1))])
    .infer(infer_plain)
    .evaluate(formula::evaluate)
    .expand(plain);

const SKIP: Op = Op { name: "com.microsoft.SkipLayerNormalization", ..PLAIN }
    .axes(|call, shape, axis| axes::broadcast(call, shape, axis).filter(|_| axis + 1 < shape.len()))
    .inputs(3, 5)
    .defaults(&[("epsilon", Float(1e-12))])
    .infer(infer_skip)
    .expand(skip);

/// The ids of words and of segments, five weights, the mask, and the ids of positions.
const EMBEDDING_ROLES: &[Role] = &[
    Role::Index(|call| call.size(2, 0).into_iter().collect()),
    Role::Index(|call| call.size(4, 0).into_iter().collect()),
    Role::Data,
    Role::Data,
    Role::Data,
    Role::Data,
    Role::Data,
    Role::Mask,
    Role::Index(|call| call.size(3, 0).into_iter().collect()),
];

pub(in crate::ops) const OPS: &[Op] = &[
    // From opset 17 on, the standard's entry takes over.
    PLAIN,
    Op { name: "SimplifiedLayerNormalization", ..PLAIN }.inputs(2, 2),
    SKIP,
    Op { name: "com.microsoft.SkipSimplifiedLayerNormalization", ..SKIP }.inputs(3, 4),
    Op { name: "com.microsoft.EmbedLayerNormalization", axes: None, ..SKIP }
        .without(&[StaysSmall])
        .roles(EMBEDDING_ROLES)
        .inputs(1, 9)
        .infer(infer_embed)
        .expand(embed),
];

/// `SkipLayerNormalization` and `SkipSimplifiedLayerNormalization`: the last axis of `input + skip + bias` is
/// normalized and scaled by input 2. Output 3 is the sum.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SkipLayerNormalization {
    /// Added to the variance.
    pub epsilon: f32,
    /// Whether the mean is subtracted. The simplified form divides by the root mean square.
    pub centered: bool,
    /// The input slot of the shift that is added last, if the node has one.
    pub shift: Option<usize>,
    /// The input slot of the bias, if the node has one.
    pub bias: Option<usize>,
}

impl SkipLayerNormalization {
    /// Reads the attributes, and finds the optional inputs.
    pub fn of(call: &Call) -> Result<SkipLayerNormalization> {
        let centered = !call.op.name.contains("Simplified");
        let present = |slot| call.optional(slot).map(|_| slot);
        let (shift, bias) = if centered { (present(3), present(4)) } else { (None, present(3)) };
        Ok(SkipLayerNormalization { epsilon: call.float("epsilon")?, centered, shift, bias })
    }
}

/// One normalization, to be written in standard operators.
struct Norm {
    /// How many of the last axes are normalized together.
    axes: usize,
    epsilon: f32,
    centered: bool,
    scale: ValueId,
    shift: Option<ValueId>,
    /// The type of the scale and the result, where it is not the input's.
    cast_to: Option<DType>,
}

impl Norm {
    fn over_last_axis(epsilon: f32, centered: bool, scale: ValueId, shift: Option<ValueId>) -> Norm {
        Norm { axes: 1, epsilon, centered, scale, shift, cast_to: None }
    }

    fn result(&self, f: &mut Formula, x: ValueId) -> Result<ValueId> {
        let (name, since) = if self.centered { ("LayerNormalization", 17) } else { ("RMSNormalization", 23) };
        if f.opset() < since || self.cast_to.is_some() {
            return Ok(self.spell_out(f, x, false)?.0);
        }
        let op = Operator::new(name).with("axis", -(self.axes as i64)).with("epsilon", self.epsilon);
        Ok(f.node(op, [Some(x), Some(self.scale), self.shift]))
    }

    /// The result and, if asked for, the statistics: the mean where there is one, and the inverse deviation.
    fn spell_out(&self, f: &mut Formula, x: ValueId, statistics: bool) -> Result<(ValueId, Vec<ValueId>)> {
        let given = f.known_dtype()?;
        let wide = if given == DType::F64 { given } else { DType::F32 };
        let convert = |f: &mut Formula, value, from: DType, to| if from == to { value } else { f.cast(value, to) };
        let axes: Vec<i64> = (-(self.axes as i64)..0).collect();
        let x = convert(f, x, given, wide);
        let mean = self.centered.then(|| f.reduce("ReduceMean", x, axes.clone(), true));
        let deviation = mean.map_or(x, |mean| f.node("Sub", [x, mean]));
        let [two, epsilon] = [2.0, self.epsilon.into()].map(|number| Tensor::from_f64s(wide, &[], &[number]));
        let (two, epsilon) = (f.constant(two?), f.constant(epsilon?));
        let square = f.node("Pow", [deviation, two]);
        let variance = f.reduce("ReduceMean", square, axes, true);
        let padded = f.node("Add", [variance, epsilon]);
        let root = f.node("Sqrt", [padded]);
        let normalized = f.node("Div", [deviation, root]);
        let normalized = convert(f, normalized, wide, self.cast_to.unwrap_or(given));
        let scaled = f.node("Mul", [normalized, self.scale]);
        let result = f.add_optional(scaled, self.shift);
        if !statistics {
            return Ok((result, Vec::new()));
        }
        let inverse = f.node("Reciprocal", [root]);
        Ok((result, mean.into_iter().chain([inverse]).map(|value| convert(f, value, wide, DType::F32)).collect()))
    }
}

fn statistics_type(call: &Call) -> Result<DType> {
    Ok(call.attributes.int("stash_type")?.map_or(DType::F32, |code| DType::from_code(code as i32)))
}

fn infer_plain(call: &Call) -> Result<Vec<Fact>> {
    let mut reduced = call.input(0)?.shape.clone();
    if let Some(shape) = &mut reduced {
        shape[LayerNormalization::of(call)?.axis..].fill(Dim::ONE);
    }
    let statistic = Fact::new(Some(statistics_type(call)?), reduced);
    Ok(vec![Fact::new(call.input(1)?.dtype, call.input(0)?.shape.clone()), statistic.clone(), statistic])
}

pub(in crate::ops) fn plain(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let axes = match call.int("axis")? {
        -1 => 1,
        _ => rank_of(call, 0)? - LayerNormalization::of(call)?.axis,
    };
    let centered = call.op.name == "LayerNormalization";
    let cast_to = call.input(1)?.dtype.filter(|&dtype| Some(dtype) != f.dtype);
    let norm =
        Norm { axes, cast_to, ..Norm::over_last_axis(call.float("epsilon")?, centered, f.input(1)?, f.optional(2)) };
    let x = f.input(0)?;
    if call.outputs == 1 {
        return Ok(smallvec![Some(norm.result(&mut f, x)?)]);
    }
    if statistics_type(call)? != DType::F32 {
        return Err(unsupported!("statistics of another type than float are not implemented"));
    }
    let (result, statistics) = norm.spell_out(&mut f, x, true)?;
    Ok([result].into_iter().chain(statistics).map(Some).collect())
}

fn infer_skip(call: &Call) -> Result<Vec<Fact>> {
    let (full, statistic) = (call.input(0)?.without_content(), Fact::new(Some(DType::F32), None));
    Ok(vec![full.clone(), statistic.clone(), statistic, full])
}

fn skip(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let (mut f, view) = (Formula::new(call, operands, builder), SkipLayerNormalization::of(call)?);
    let [shift, bias] = [view.shift, view.bias].map(|slot| f.optional(slot?));
    let biased = f.add_optional(f.input(0)?, bias);
    let sum = f.add_optional(biased, f.optional(1));
    let result = Norm::over_last_axis(view.epsilon, view.centered, f.input(2)?, shift).result(&mut f, sum)?;
    Ok(smallvec![Some(result), None, None, Some(sum)])
}

fn infer_embed(call: &Call) -> Result<Vec<Fact>> {
    let ([batch, length], [_, width]) = (dims_of(call, 0)?, dims_of(call, 2)?);
    let full = shaped(call.input(2)?.dtype, [batch.clone(), length, width]);
    Ok(vec![full.clone(), shaped(Some(DType::I32), [batch]), full])
}

/// The inputs are: ids, segment ids, the tables of words, positions and segments, scale, shift, mask, position ids.
fn embed(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    f.dtype = call.input(2)?.dtype;
    if f.optional(1).is_some() != f.optional(4).is_some() {
        return Err(unsupported!("it has segment ids or their table, but not both"));
    }
    let (ids, words, places) = (f.input(0)?, f.input(2)?, f.input(3)?);
    let positions = f.optional(8).unwrap_or_else(|| {
        let length = f.size(ids, 1);
        f.count_to(length)
    });
    let rows = [f.node("Gather", [words, ids]), f.node("Gather", [places, positions])];
    let sum = f.node("Add", rows);
    let segments = f.optional(4).zip(f.optional(1)).map(|(table, ids)| f.node("Gather", [table, ids]));
    let sum = f.add_optional(sum, segments);
    let result = Norm::over_last_axis(call.float("epsilon")?, true, f.input(5)?, f.optional(6)).result(&mut f, sum)?;

    // Output 1 counts the ones in each row of the mask, and is 0 without a mask.
    let counted = match f.optional(7) {
        Some(mask) => {
            let one = f.constant(Tensor::scalar(1i32));
            let ones = f.node("Equal", [mask, one]);
            f.cast(ones, DType::I32)
        }
        None => f.node("Sub", [ids, ids]),
    };
    Ok(smallvec![Some(result), Some(f.reduce("ReduceSum", counted, [1], false)), Some(sum)])
}
