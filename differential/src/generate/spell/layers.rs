//! Products, convolutions, pools, normalizations and activations, with random attributes.

use graphwright::tensor::DType;

use super::Window;
use crate::generate::graph::{Graph, Value};
use crate::generate::node::Node;
use crate::generate::size::{Size, broadcast, count, of_lengths, sizes};

impl Graph {
    /// MatMul, for operands whose inner sizes agree.
    pub fn matmul(&self, a: Value, b: Value) -> Value {
        let stack = |x: &Value| x.shape[..x.rank().saturating_sub(2)].to_vec();
        let batch = broadcast(&stack(&a), &stack(&b));
        self.require(batch.is_some() && a.rank() > 0 && b.shape.get(b.rank().saturating_sub(2)) == Some(&a.last()));
        let rows = (a.rank() >= 2).then(|| a.shape[a.rank() - 2]);
        let shape: Vec<Size> =
            batch.into_iter().flatten().chain(rows).chain((b.rank() >= 2).then(|| b.last())).collect();
        self.op("MatMul", &[a, b]).gives(&shape)
    }

    /// A MatMul by weights, mostly with a bias.
    pub fn dense(&self, x: Value, width: i64) -> Value {
        let product = self.matmul(x, self.weights(x.dtype, &sizes![x.last(), width]));
        if self.percent(65) { self.commuted("Add", product, self.weights(x.dtype, &sizes![width])) } else { product }
    }

    /// Gemm, for matrices whose inner sizes agree once they are transposed.
    pub fn gemm(&self, [a, b]: [Value; 2], [trans_a, trans_b]: [bool; 2]) -> Value {
        let shape = [a.shape[usize::from(trans_a)], b.shape[usize::from(!trans_b)]];
        let bias_shape = self
            .pick(&[
                &shape[1..],
                &shape[1..],
                &shape,
                &[Size::ONE, shape[1]],
                &[shape[0], Size::ONE],
                &[Size::ONE],
                &[],
            ])
            .to_vec();
        let bias = self.optional(if self.opset < 11 { 100 } else { 60 }, || self.weights(a.dtype, &bias_shape));
        let factor = || if self.percent(20) { self.pick(&[0.5, 2.0, -1.0, 0.0]) } else { 1.0 };
        let node = self.op("Gemm", &[a, b, bias]).flag("transA", trans_a).flag("transB", trans_b);
        node.unless("alpha", factor(), 1.0).unless("beta", factor(), 1.0).gives(&shape)
    }

    /// A Gemm of a matrix by weights.
    pub fn gemm_layer(&self, x: Value, width: i64, trans_a: bool) -> Value {
        let (depth, trans_b) = (x.shape[usize::from(!trans_a)], self.coin());
        let weights = self.weights(x.dtype, &if trans_b { sizes![width, depth] } else { sizes![depth, width] });
        self.gemm([x, weights], [trans_a, trans_b])
    }

    /// Data for a convolution or a pool over this many spatial axes.
    pub fn image(&self, dtype: DType, rank: usize) -> Value {
        let channels = if rank == 2 { self.pick(&[1, 2, 3, 4, 4, 6, 8, 16, 20]) } else { self.range(1..=4) };
        let batch = if self.coin() { Size::ONE } else { self.size().map(|length| length.min(3)) };
        let spatial = (0..rank).map(|_| self.extent() + self.range(0..=2));
        let fits = |x: &Value| x.rank() == rank + 2 && x.shape[1].fixed() > Some(0) && count(&x.shape[2..]).least() > 0;
        self.data_or(dtype, &[batch, channels.into()].into_iter().chain(spatial).collect::<Vec<_>>(), fits)
    }

    pub fn spatial_rank(&self) -> usize {
        self.pick(&[1, 1, 2, 2, 2, 2, 2, 2, 3])
    }

    pub fn conv_with(&self, x: Value, window: &Window, outputs: i64, group: i64) -> Value {
        self.require(x.shape[1].fixed() > Some(0));
        let weights =
            self.weights(x.dtype, &of_lengths(&[&[outputs, x.shape[1].least() / group], &window.kernel[..]].concat()));
        let node = self.op("Conv", &[x, weights, self.optional(60, || self.weights(x.dtype, &sizes![outputs]))]);
        let node = node.unless("group", group, 1).with_if(self.coin(), "kernel_shape", &window.kernel);
        window.describe(node, 1).gives(&window.output(x, outputs.into()))
    }

    /// The number of groups and of output channels for a convolution of `x`.
    pub fn grouping(&self, x: Value) -> (i64, i64) {
        let channels = x.shape[1].least().max(1);
        match self.range(0..=9) {
            0..=1 => (channels, channels * self.pick(&[1, 1, 1, 2])),
            2 if channels % 2 == 0 => (2, self.pick(&[2, 4, 16])),
            _ => (1, self.pick(&[1, 2, 3, 4, 8, 16, channels, channels])),
        }
    }

    pub fn conv(&self, x: Value) -> Value {
        let (group, outputs) = self.grouping(x);
        self.conv_with(x, &Window::random(self, x.rank() - 2), outputs, group)
    }

    pub fn conv_transpose(&self, x: Value) -> Value {
        let ((group, outputs), window) = (self.grouping(x), Window::random(self, x.rank() - 2));
        let is_same = window.auto_pad.starts_with("SAME");
        let extra: Vec<i64> =
            window.strides.iter().map(|&stride| if is_same { 0 } else { self.range(0..=stride - 1) }).collect();
        let length = |axis: usize, length: i64| match is_same {
            true => length * window.strides[axis],
            false => (length - 1) * window.strides[axis] + extra[axis] + window.reach(axis) - window.padding(axis),
        };
        let spatial = (0..x.rank() - 2).map(|axis| x.shape[axis + 2].map(|size| length(axis, size)));
        let shape: Vec<Size> = [x.shape[0], outputs.into()].into_iter().chain(spatial).collect();
        // A `SAME` output that is wider than the kernel reaches would need negative padding.
        let reaches = (0..x.rank() - 2).all(|axis| !is_same || window.reach(axis) >= window.strides[axis]);
        self.require(reaches && count(&shape[2..]).least() > 0 && x.is_filled());
        let weights =
            self.weights(x.dtype, &of_lengths(&[&[x.shape[1].least(), outputs / group], &window.kernel[..]].concat()));
        let node =
            self.op("ConvTranspose", &[x, weights, self.optional(60, || self.weights(x.dtype, &sizes![outputs]))]);
        let node = node.unless("group", group, 1).unless("output_padding", &extra, &vec![0; extra.len()]);
        window.describe(node, 1).gives(&shape)
    }

    pub fn pool(&self, op: &str, x: Value) -> Value {
        let mut window = Window::random(self, x.rank() - 2);
        window.rounds_up = window.auto_pad == "NOTSET" && self.percent(25);
        // A dilated window could lie wholly in the padding, where ONNX defines neither a maximum nor a mean.
        if window.dilations.contains(&2) {
            window.pads.fill(0);
        }
        let (rounding, dilations) = match op {
            "MaxPool" => (10, 10),
            "AveragePool" => (10, 19),
            _ => (18, 18),
        };
        let node = window.describe(self.op(op, &[x]).with("kernel_shape", &window.kernel), dilations);
        let (node, shape) =
            (node.since(rounding, "ceil_mode", i64::from(window.rounds_up), 0), window.output(x, x.shape[1]));
        match op {
            "AveragePool" => node.flag("count_include_pad", self.coin()).gives(&shape),
            "LpPool" => node.unless("p", self.range(1..=3), 2).gives(&shape),
            _ if self.opset >= 8 && x.exact && self.percent(20) => {
                node.flag("storage_order", self.percent(30)).outputs(&[(x.dtype, &shape), (DType::I64, &shape)])[0]
            }
            _ => node.gives(&shape),
        }
    }

    pub fn epsilon(&self) -> f64 {
        self.pick(&[1e-5, 1e-5, 1e-3, 0.1])
    }

    pub fn batch_norm(&self, x: Value) -> Value {
        self.require(x.rank() >= 2 && x.is_filled());
        let channels = [x.shape.get(1).copied().unwrap_or(Size::ONE)];
        let [gain, offset, mean] = [(); 3].map(|()| self.weights(x.dtype, &channels));
        let node = self.op("BatchNormalization", &[x, gain, offset, mean, self.positive(x.dtype, &channels)]);
        let node = node.unless("epsilon", self.epsilon(), 1e-5).with_if(self.percent(20), "momentum", 0.5);
        if self.opset >= 14 && count(&x.shape).least() > 2 * channels[0].most() && self.miss() {
            return node.with("training_mode", 1).outputs(&[
                (x.dtype, &x.shape),
                (x.dtype, &channels),
                (x.dtype, &channels),
            ])[0];
        }
        node.alike()
    }

    pub fn layer_norm(&self, x: Value, axis: usize) -> Value {
        // A row of two is normalized to 1 and -1, however close they are.
        self.require(count(&x.shape[axis..]).least() > 2);
        let parameter = || self.weights(x.dtype, &x.shape[axis..]);
        let node = self.op("LayerNormalization", &[x, parameter(), self.optional(70, parameter)]);
        let node = node.unless("axis", self.axis(axis, x.rank()), -1).unless("epsilon", self.epsilon(), 1e-5);
        if x.dtype == DType::F32 && self.miss() {
            let statistics = (axis..x.rank()).fold(x.shape, |shape, axis| shape.with(axis, 1));
            return node.may_omit(1).outputs(&[(x.dtype, &x.shape), (x.dtype, &statistics), (x.dtype, &statistics)])[0];
        }
        node.alike()
    }

    pub fn softmax(&self, op: &str, x: Value, axis: usize) -> Value {
        self.op(op, &[x]).unless("axis", self.axis(axis, x.rank()), if self.opset < 13 { 1 } else { -1 }).alike()
    }

    /// A continuous function of each element that keeps small numbers small.
    pub fn activation(&self, x: Value) -> Value {
        const PLAIN: [&str; 12] = [
            "Relu",
            "Relu",
            "Relu",
            "Sigmoid",
            "Tanh",
            "Softplus",
            "Softsign",
            "HardSwish",
            "Abs",
            "Neg",
            "Erf",
            "Mish",
        ];
        let parameter =
            |node: Node<'_>, name| node.with_if(self.percent(60), name, self.pick(&[0.125, 0.3, 1.5, -0.5])).alike();
        let choice = self.attempt(|| {
            Some(match self.range(0..=11) {
                0..=1 => {
                    self.clip(x, self.pick(&[None, Some(0.0), Some(-1.0)]), self.pick(&[None, Some(6.0), Some(1.0)]))
                }
                2..=3 => parameter(self.op(self.pick(&["LeakyRelu", "Elu", "Selu", "HardSigmoid"]), &[x]), "alpha"),
                4 => parameter(self.op("HardSigmoid", &[x]), "beta"),
                5 => self.op("Gelu", &[x]).unless("approximate", self.pick(&["none", "tanh"]), "none").alike(),
                _ => self.unary(self.pick(&PLAIN), x),
            })
        });
        choice.unwrap_or_else(|| self.unary(if x.dtype == DType::Bool { "Not" } else { "Abs" }, x))
    }
}
