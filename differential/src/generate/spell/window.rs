//! The geometry of convolutions and pools.

use crate::generate::graph::{Graph, Value};
use crate::generate::node::Node;
use crate::generate::size::Size;

/// How a kernel slides over the spatial axes.
#[derive(Clone)]
pub struct Window {
    pub kernel: Vec<i64>,
    pub strides: Vec<i64>,
    pub dilations: Vec<i64>,
    /// Before each axis, and then after each.
    pub pads: Vec<i64>,
    pub auto_pad: &'static str,
    pub rounds_up: bool,
}

impl Window {
    /// A window that keeps the size, if its kernel is odd.
    pub fn centred(kernel: &[i64]) -> Window {
        let (ones, pads) = (vec![1; kernel.len()], kernel.iter().map(|taps| taps / 2).collect::<Vec<_>>().repeat(2));
        Window {
            kernel: kernel.to_vec(),
            strides: ones.clone(),
            dilations: ones,
            pads,
            auto_pad: "NOTSET",
            rounds_up: false,
        }
    }

    pub fn random(g: &Graph, rank: usize) -> Window {
        let mut window = Window::centred(&if g.coin() { vec![g.pick(&[1, 3]); rank] } else { g.numbers(rank, 1..=3) });
        if g.percent(30) {
            window.strides = g.numbers(rank, 1..=3);
        }
        match g.range(0..=9) {
            0..=1 => window.auto_pad = g.pick(&["VALID", "SAME_UPPER", "SAME_LOWER"]),
            2..=3 => window.dilations = g.numbers(rank, 1..=2),
            _ => {}
        }
        if g.coin() || window.auto_pad != "NOTSET" {
            let most = |taps: i64| if window.auto_pad == "NOTSET" { taps - 1 } else { 0 };
            window.pads = window.kernel.repeat(2).into_iter().map(|taps| g.range(0..=most(taps))).collect();
        }
        window
    }

    pub fn reach(&self, axis: usize) -> i64 {
        (self.kernel[axis] - 1) * self.dilations[axis] + 1
    }

    pub fn padding(&self, axis: usize) -> i64 {
        self.pads[axis] + self.pads[self.kernel.len() + axis]
    }

    /// The number of positions along an axis, or -1 if the kernel does not fit.
    fn positions(&self, axis: usize, length: i64) -> i64 {
        let (stride, room) = (self.strides[axis], length + self.padding(axis) - self.reach(axis));
        match self.auto_pad {
            _ if length == 0 => -1,
            "SAME_UPPER" | "SAME_LOWER" => (length + stride - 1) / stride,
            _ if room < 0 => -1,
            _ if self.rounds_up => ((room + stride - 1) / stride).min((length + self.pads[axis] - 1) / stride) + 1,
            _ => room / stride + 1,
        }
    }

    pub fn output(&self, x: Value, channels: Size) -> Vec<Size> {
        let spatial =
            x.shape[2..].iter().enumerate().map(|(axis, size)| size.map(|length| self.positions(axis, length)));
        [x.shape[0], channels].into_iter().chain(spatial).collect()
    }

    /// Sets the attributes but for `kernel_shape`. The operator has had dilations since `opset`.
    pub fn describe<'a>(&self, node: Node<'a>, opset: i64) -> Node<'a> {
        let ones = vec![1; self.kernel.len()];
        let node = node.unless("strides", &self.strides, &ones).since(opset, "dilations", &self.dilations, &ones);
        match self.auto_pad {
            "NOTSET" => node.unless("pads", &self.pads, &vec![0; self.pads.len()]),
            mode => node.with("auto_pad", mode),
        }
    }
}
