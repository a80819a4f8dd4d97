//! Places where a last bit, a tiny error or the sign of a zero becomes a large difference.

use super::prelude::*;

pub const MOTIFS: &[Motif] =
    &[scaled_size, scaled_size, resized_to_fit, bucket, rounding_trick, small_sigmoid, wide_softmax, signed_zero];

/// A float32 vector of one element, and what it holds in each run.
#[derive(Clone, Copy)]
struct Real(Value, [f32; 2]);

impl Real {
    fn of_size(g: &Graph, vector: Value, size: Size) -> Real {
        Real(g.cast(vector, F32), size.0.map(|length| length as f32))
    }

    fn constant(g: &Graph, number: f32) -> Real {
        Real(g.scalar(F32, number.into()), [number; 2])
    }

    fn inverse(self, g: &Graph) -> Real {
        match g.coin() {
            true => Real(g.unary("Reciprocal", self.0), self.1.map(f32::recip)),
            false => Real::constant(g, 1.0).over(g, self),
        }
    }

    fn times(self, g: &Graph, other: Real) -> Real {
        Real(g.commuted("Mul", self.0, other.0), [0, 1].map(|run| self.1[run] * other.1[run]))
    }

    fn over(self, g: &Graph, other: Real) -> Real {
        Real(g.binary("Div", self.0, other.0), [0, 1].map(|run| self.1[run] / other.1[run]))
    }

    fn plus(self, g: &Graph, other: Real) -> Real {
        Real(g.commuted("Add", self.0, other.0), [0, 1].map(|run| self.1[run] + other.1[run]))
    }
}

/// Rounds to integers, although the operand has been rounded before.
fn whole(g: &Graph, op: &str, x: Value) -> Value {
    g.cast(g.op(op, &[x]).continuous().exact(true).alike(), I64)
}

/// Arithmetic on a size that would give a whole number if it did not round.
fn scaled_size(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.float, 1..=4);
    let (axis, stretch) = (g.axis_of(x)?, g.range(1..=200));
    g.require(!g.has_specials);
    let (rest, size) = g.hidden(|| {
        let side = Real::of_size(g, g.commuted("Mul", g.length(x, axis), g.ints(&[stretch])), x.shape[axis] * stretch);
        let number = g.pick(&[800.0, 1333.0, 224.0, 49.0, 10.0, 3.0, 0.1, 0.7]);
        let factor = Real::constant(g, number);
        let scaled = match g.range(0..=5) {
            0..=1 => side.times(g, side.inverse(g).times(g, factor)),
            2 => side.times(g, factor).over(g, factor),
            3 => side.times(g, factor.inverse(g)).times(g, factor),
            4 => side.times(g, factor).times(g, side.inverse(g)),
            _ => side.over(g, factor).plus(g, factor).plus(g, Real::constant(g, -number)).times(g, factor),
        };
        let (op, round): (_, fn(f32) -> f32) =
            g.pick(&[("Floor", f32::floor as fn(f32) -> f32), ("Ceil", f32::ceil), ("Identity", f32::trunc)]);
        (g.binary("Mod", whole(g, op, scaled.0), g.ints(&[3])), Size(scaled.1.map(|real| round(real) as i64 % 3)))
    });
    Some(match g.range(0..=2) {
        0 => g.op("ConstantOfShape", &[rest]).typed(F32, &[size]),
        1 => g.gather(g.fresh(g.float, &sizes![3, 2]), 0, rest),
        _ => g.unary("Identity", rest),
    })
}

/// A Resize by the scale that should give a certain length.
fn resized_to_fit(g: &Graph) -> Option<Value> {
    let length = g.extent().map(|length| 7 * length) + g.range(0..=40);
    let x = g.input(F32, &sizes![1, 1, 1, length]);
    let (scales, resized) = g.hidden(|| {
        let side = Real::of_size(g, g.length(x, 3), length);
        let scale = side.inverse(g).times(g, Real::constant(g, g.range(2..=12) as f32));
        let resized = Size([0, 1].map(|run| (side.1[run] * scale.1[run]) as i64));
        (g.concat(&[g.vector(F32, &[1.0; 3]), scale.0], 0), resized)
    });
    g.require(g.opset >= 13);
    let node = g.op("Resize", &[x, Value::ABSENT, scales]).with("mode", "linear");
    Some(node.gives(&x.shape.with(3, resized)))
}

/// The index of the bucket on whose very edge each position lies.
fn bucket(g: &Graph) -> Option<Value> {
    let (dtype, width) = (g.pick(&[F32, F32, F64]), g.pick(&[0.1, 0.3, 0.7, 7.0, 49.0]));
    g.require(!g.has_specials);
    let index = g.hidden(|| {
        let positions = g.input_of(dtype, &g.shape(1..=2), || width * f64::from(g.range(0..=60)));
        let divisor = g.input_of(dtype, &[], || width);
        let scaled = match g.range(0..=2) {
            0 => g.commuted("Mul", positions, g.unary("Reciprocal", divisor)),
            1 => g.commuted("Mul", positions, g.binary("Div", g.scalar(dtype, 1.0), divisor)),
            _ => g.binary("Div", positions, g.scalar(dtype, width)),
        };
        g.binary("Mod", whole(g, g.pick(&["Floor", "Ceil", "Identity"]), scaled), g.scalar(I64, 3.0))
    });
    Some(g.gather(g.fresh(g.float, &sizes![3]), 0, index))
}

/// Adding a large number pushes the fraction out of the mantissa.
fn rounding_trick(g: &Graph) -> Option<Value> {
    let y = match g.range(0..=3) {
        0 => g.conv(g.image(F32, g.spatial_rank())),
        1 => g.gemm_layer(g.data(F32, 2..=2), 3, false),
        2 => g.batch_norm(g.data(F32, 2..=4)),
        _ => g.dense(g.data(F32, 1..=3), 3),
    };
    let large = g.pick(&[12582912.0, 8388608.0]);
    let shifted = g.hidden(|| g.commuted("Add", y, g.number(y, large)));
    Some(match g.coin() {
        true => g.binary("Sub", shifted, g.number(y, large)),
        false => g.commuted("Add", shifted, g.number(y, -large)),
    })
}

/// A spelled-out Sigmoid is accurate far below the absolute error of a runtime's operator.
fn small_sigmoid(g: &Graph) -> Option<Value> {
    let x = g.input_of(g.float, &g.shape(1..=2), || g.range(-40.0..=2.0));
    g.require(x.dtype != F16);
    let small = g.hidden(|| {
        let below = g.commuted("Add", g.unary("Exp", g.unary("Neg", x)), g.scalar(x.dtype, 1.0));
        match g.range(0..=2) {
            0 => g.unary("Reciprocal", below),
            1 => g.binary("Div", g.scalar(x.dtype, 1.0), below),
            _ => g.unary("Abs", g.binary("Div", x, below)),
        }
    });
    Some(match g.coin() {
        true => g.times(g.hidden(|| g.unary("Log", small)), 0.05),
        false => g.unary("Tanh", g.hidden(|| g.binary("Div", g.unary("Exp", x), small))),
    })
}

/// A spelled-out Softmax of scores that are far apart, or that overflow.
fn wide_softmax(g: &Graph) -> Option<Value> {
    let reach = g.pick(&[30.0, 40.0, 100.0]);
    let x = g.input_of(F32, &sizes![g.extent(), 4], || g.range(-reach..=reach));
    let weights = g.hidden(|| {
        let powers =
            g.unary("Exp", if g.coin() { x } else { g.binary("Sub", x, g.reduce("ReduceMax", x, &[1], true)) });
        g.binary("Div", powers, g.reduce("ReduceSum", powers, &[1], true))
    });
    g.require(g.has_specials || reach < 50.0);
    Some(if g.coin() { g.unary("Identity", weights) } else { g.times(g.hidden(|| g.unary("Log", weights)), 0.05) })
}

/// An operand that is neutral but for the sign of a zero, which then decides the sign of a quotient.
fn signed_zero(g: &Graph) -> Option<Value> {
    let x = g.input_of(g.float, &g.shape(1..=2), || g.pick(&[0.0, -0.0, -0.0, 1.0, -2.0]));
    let quotient = g.hidden(|| {
        let zero = g.number(x, g.pick(&[0.0, 0.0, -0.0]));
        let mut y = g.commuted(g.pick(&["Add", "Add", "Sub", "Mul"]), x, zero);
        for _ in 0..g.range(0..=2) {
            y = if g.coin() { super::shapes::reshaped(g, y) } else { g.times(y, g.pick(&[2.0, -1.0])) };
        }
        match g.range(0..=2) {
            0 => g.unary("Reciprocal", y),
            1 => g.binary("Div", g.scalar(y.dtype, 3.0), y),
            _ => g.binary("Pow", y, g.scalar(y.dtype, -1.0)),
        }
    });
    Some(g.unary(g.pick(&["Atan", "Tanh"]), quotient))
}
