//! Operators on single elements, and arithmetic with numbers.

use graphwright::tensor::DType;

use crate::generate::graph::{Graph, Value};
use crate::generate::size::broadcast;

const COMPARISONS: [&str; 5] = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"];

impl Graph {
    pub fn unary(&self, op: &str, x: Value) -> Value {
        self.op(op, &[x]).alike()
    }

    /// An operator that broadcasts all its operands.
    pub fn elementwise(&self, op: &str, operands: &[Value]) -> Value {
        let shape = operands.iter().try_fold(Vec::new(), |shape, operand| broadcast(&shape, &operand.shape));
        let is_variadic = ["Sum", "Mean", "Max", "Min"].contains(&op);
        let are_alike = operands.iter().all(|operand| operand.shape == operands[0].shape);
        self.require(shape.is_some() && (self.opset >= 8 || !is_variadic || are_alike));
        let (node, shape) = (self.op(op, operands), shape.unwrap_or_default());
        if COMPARISONS.contains(&op) { node.typed(DType::Bool, &shape) } else { node.gives(&shape) }
    }

    pub fn binary(&self, op: &str, a: Value, b: Value) -> Value {
        self.elementwise(op, &[a, b])
    }

    /// With the operands in either order.
    pub fn commuted(&self, op: &str, a: Value, b: Value) -> Value {
        self.elementwise(op, &self.shuffled([a, b]))
    }

    /// An Add, or now and then a Sum.
    pub fn add(&self, a: Value, b: Value) -> Value {
        self.commuted(if a.dtype.is_float() && self.percent(15) { "Sum" } else { "Add" }, a, b)
    }

    /// Multiplies by about `factor`, or divides by its inverse.
    pub fn times(&self, x: Value, factor: f64) -> Value {
        match self.percent(65) {
            true => self.commuted("Mul", x, self.about(x, factor)),
            false => self.binary("Div", x, self.about(x, 1.0 / factor)),
        }
    }

    /// Adds about `amount`, or subtracts its negative.
    pub fn plus(&self, x: Value, amount: f64) -> Value {
        match self.percent(85) {
            true => self.commuted("Add", x, self.about(x, amount)),
            false => self.binary("Sub", x, self.about(x, -amount)),
        }
    }

    pub fn cast(&self, x: Value, to: DType) -> Value {
        if x.dtype.is_float() && !to.is_float() {
            self.require(x.exact && (to == DType::Bool || !self.has_specials));
        }
        // ONNX Runtime may skip the rounding to float16.
        let exact = x.exact && (!x.dtype.is_float() || x.dtype.size() <= to.size());
        self.op("Cast", &[x]).with("to", to.code()).exact(exact).typed(to, &x.shape)
    }

    pub fn clip(&self, x: Value, min: Option<f64>, max: Option<f64>) -> Value {
        if self.opset >= 11 {
            let [min, max] = [min, max].map(|bound| bound.map_or(Value::ABSENT, |bound| self.scalar(x.dtype, bound)));
            return self.op("Clip", &[x, min, max]).alike();
        }
        let bounds = [("min", min), ("max", max)].into_iter().filter_map(|(name, bound)| Some((name, bound?)));
        bounds.fold(self.op("Clip", &[x]), |node, (name, bound)| node.with(name, bound)).alike()
    }
}
