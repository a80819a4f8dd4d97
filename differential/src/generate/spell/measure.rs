//! Sizes as values, computed as exporters compute them.

use graphwright::tensor::{DType, Tensor};

use super::Cut;
use crate::generate::graph::{Graph, Value};
use crate::generate::size::{Size, is_fixed};

impl Graph {
    pub fn shape_of(&self, x: Value) -> Value {
        self.op("Shape", &[x]).typed(DType::I64, &[(x.rank() as i64).into()])
    }

    /// A vector of these sizes.
    pub fn sizes(&self, sizes: &[Size]) -> Value {
        if sizes.is_empty() || (is_fixed(sizes) && self.percent(88)) {
            return self.ints(&sizes.iter().map(|size| size.least()).collect::<Vec<_>>());
        }
        self.hidden(|| match self.find(|value| *value.shape == *sizes).filter(|_| self.coin()) {
            Some(holder) => self.shape_of(holder),
            None => self.concat(&sizes.iter().map(|&size| self.measure(size)).collect::<Vec<_>>(), 0),
        })
    }

    /// A vector of one size, read from a value that has it, or from two that have its factors.
    pub fn measure(&self, size: Size) -> Value {
        let holder = self.find(|value| value.shape.contains(&size));
        if let Some(holder) = holder.filter(|_| size.fixed().is_none() || self.percent(25)) {
            let axis = self.any((0..holder.rank()).filter(|&axis| holder.shape[axis] == size));
            return self.length(holder, axis.unwrap_or(0));
        }
        if let Some(length) = size.fixed() {
            return self.ints(&[length]);
        }
        let rest = |factor: Size| size.zip(factor, |whole, factor| whole / factor.max(1));
        let divides = |factor: &Size| factor.fixed().is_none() && factor.least() > 0 && rest(*factor) * *factor == size;
        let holder = self.find(|value| value.shape.iter().any(divides)).filter(|_| size.least() > 0);
        match holder.and_then(|holder| Some((holder, holder.shape.iter().position(divides)?))) {
            Some((holder, axis)) => {
                self.commuted("Mul", self.length(holder, axis), self.measure(rest(holder.shape[axis])))
            }
            None => self.fed(size.0.map(|length| Tensor::vector([length]))),
        }
    }

    /// The length of an axis as a vector, in one of the ways that exporters read it.
    pub fn length(&self, x: Value, axis: usize) -> Value {
        let start = self.axis(axis, x.rank());
        let end = if start == -1 { i64::MAX } else { start + 1 };
        match self.range(0..=9) {
            0..=1 if self.opset >= 15 => self
                .op("Shape", &[x])
                .unless("start", start, 0)
                .with_if(start != -1, "end", end)
                .typed(DType::I64, &[Size::ONE]),
            2..=3 => self.slice(self.shape_of(x), &[Cut::new(0, start, end)]),
            4..=6 => self.unsqueeze(self.gather(self.shape_of(x), 0, self.scalar(DType::I64, start as f64)), &[0]),
            7 => self.cast(self.gather(self.cast(self.shape_of(x), DType::I32), 0, self.ints(&[start])), DType::I64),
            _ => self.gather(self.shape_of(x), 0, self.ints(&[start])),
        }
    }
}
