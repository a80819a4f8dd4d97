//! Constants, in each form that a model can hold them.

use graphwright::tensor::{DType, Tensor};

use super::graph::{Graph, Value};
use super::size::{Size, count, is_fixed, of_lengths};
use super::sources::filled;
use super::text;

impl Graph {
    /// A constant in any form. A few are inputs after all, so that a rule must not rely on them.
    pub fn constant(&self, tensor: Tensor) -> Value {
        match self.range(0..=99) {
            0 => self.fed([tensor.clone(), tensor]),
            1 => self.initializer(&tensor, true),
            2..=21 if self.opset >= 9 || tensor.dtype().is_float() => self.hidden(|| self.constant_node(&tensor)),
            22..=59 if self.ir_version >= 4 && !self.state.borrow_mut().scope().is_function => {
                let value = self.local(tensor.dtype(), &shape_of(&tensor), true);
                self.state.borrow_mut().scope().declarations.push(text::tensor(&tensor, Some(value)));
                value
            }
            _ => self.initializer(&tensor, false),
        }
    }

    fn initializer(&self, tensor: &Tensor, is_input: bool) -> Value {
        let value = self.global(tensor.dtype(), &shape_of(tensor));
        let mut state = self.state.borrow_mut();
        let list = if is_input || self.ir_version < 4 { &mut state.inputs } else { &mut state.scopes[0].declarations };
        list.push(text::tensor(tensor, Some(value)));
        value
    }

    fn constant_node(&self, tensor: &Tensor) -> Value {
        let node = self.op("Constant", &[]);
        let node = match (tensor.dtype(), tensor.shape(), tensor.to_i64s()) {
            (DType::I64, [], Ok(numbers)) if self.opset >= 12 && self.coin() => node.with("value_int", numbers[0]),
            (DType::I64, [_], Ok(numbers)) if self.opset >= 12 && self.coin() => node.with("value_ints", numbers),
            _ => node.with_text("value", &text::tensor(tensor, None)),
        };
        node.typed(tensor.dtype(), &shape_of(tensor))
    }

    /// Random numbers: mostly a new constant, but also a shared one, or a default that the second run overrides.
    pub fn weights(&self, dtype: DType, shape: &[Size]) -> Value {
        if !is_fixed(shape) {
            return self.input(dtype, shape);
        }
        let earlier: Vec<Value> = self.state.borrow().scopes.iter().flat_map(|scope| scope.weights.clone()).collect();
        let shared = self.any(earlier.into_iter().filter(|value| value.dtype == dtype && *value.shape == *shape));
        if let Some(shared) = shared.filter(|_| self.percent(25)) {
            return shared;
        }
        // Weights of a long sum are smaller, so that a chain of layers keeps its numbers near 1.
        // One NaN among them would hide most of the result.
        let (scale, specials) = if dtype.is_float() && count(shape).most() > 24 { (0.25, 0) } else { (1.0, 4) };
        let on_grid = self.percent(30);
        let draw = || filled(dtype, shape, 0, |_| scale * self.element(dtype, on_grid, specials));
        if self.ir_version >= 4 && self.percent(3) {
            let value = self.initializer(&draw(), true);
            self.state.borrow_mut().feeds[1].insert(value.to_string(), draw());
            return value;
        }
        let value = self.constant(draw());
        self.state.borrow_mut().scope().weights.push(value);
        value
    }

    pub fn full(&self, dtype: DType, shape: &[Size], number: f64) -> Value {
        self.constant(filled(dtype, shape, 0, |_| number))
    }

    pub fn scalar(&self, dtype: DType, number: f64) -> Value {
        self.full(dtype, &[], number)
    }

    /// One number to combine with `x`: mostly a scalar, but also one with axes, up to one more than `x` has.
    pub fn number(&self, x: Value, number: f64) -> Value {
        let rank = if self.percent(15) { self.pick(&[1, 1, x.rank(), x.rank() + 1]) } else { 0 };
        self.full(x.dtype, &vec![Size::ONE; rank], number)
    }

    /// As [`Graph::number`], and now and then not quite the number that a pattern needs.
    pub fn about(&self, x: Value, number: f64) -> Value {
        let misses = [number * 1.01, number * 1.1, number + 0.125, number * 2.0, -number];
        self.number(x, if x.dtype.is_float() && self.percent(4) { self.pick(&misses) } else { number })
    }

    pub fn vector(&self, dtype: DType, numbers: &[f64]) -> Value {
        self.constant(filled(dtype, &[(numbers.len() as i64).into()], 0, |index| numbers[index]))
    }

    pub fn ints(&self, numbers: &[i64]) -> Value {
        self.constant(Tensor::vector(numbers))
    }

    /// Mostly what `build` gives, and else an omitted input.
    pub fn optional(&self, share: u32, build: impl FnOnce() -> Value) -> Value {
        if self.percent(share) { build() } else { Value::ABSENT }
    }
}

fn shape_of(tensor: &Tensor) -> Vec<Size> {
    of_lengths(&tensor.shape().iter().map(|&length| length as i64).collect::<Vec<_>>())
}
