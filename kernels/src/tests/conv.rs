use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;

use super::{is_close, random};
use crate::{
    Activation, Axis, Chain, ConvShape, Convolution, Epilogue, Isa, Link, Pool, Pooling, Storage, ThreadPool, Workspace,
};

/// One convolution with its epilogue, and how to run it.
#[derive(Clone, Copy, Debug)]
struct Case {
    shape: ConvShape,
    method: Method,
    has_bias: bool,
    has_residual: bool,
    activation: Activation,
    threads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Plain(Storage),
    Winograd(usize),
    Transposed,
}

impl Case {
    fn new(shape: ConvShape, method: Method) -> Case {
        Case { shape, method, has_bias: true, has_residual: true, activation: Activation::Relu, threads: 1 }
    }

    fn plan(&self, isa: Isa) -> Convolution {
        let Case { shape, threads, .. } = *self;
        match self.method {
            Method::Plain(storage) => Convolution::with_winograd_tile(shape, storage, None, isa, threads),
            Method::Winograd(tile) => {
                Convolution::with_winograd_tile(shape, Storage::ChannelsLast, Some(tile), isa, threads)
            }
            Method::Transposed => Convolution::transposed(shape, isa, threads),
        }
    }

    /// The lengths of the input, the weights and the result.
    fn lens(&self) -> [usize; 3] {
        let ConvShape { batch, channels, features, groups, axes: [rows, columns] } = self.shape;
        let weights = features * channels / groups * rows.taps * columns.taps;
        [batch * rows.input * columns.input * channels, weights, batch * rows.output * columns.output * features]
    }

    /// Each tap of an output along an axis that meets the input, and where.
    fn meetings(&self, axis: Axis, output: usize) -> Vec<(usize, usize)> {
        let meet = |&(tap, input): &(usize, usize)| {
            let (coarse, fine) = if self.method == Method::Transposed { (input, output) } else { (output, input) };
            (coarse * axis.stride + tap * axis.dilation) as isize - axis.pad == fine as isize
        };
        (0..axis.taps).flat_map(|tap| (0..axis.input).map(move |input| (tap, input))).filter(meet).collect()
    }

    /// The sums, channels-last, straight from the definition.
    fn naive(&self, x: &[f64], w: &[f32]) -> Vec<f64> {
        let ConvShape { batch, channels, features, groups, axes: [rows, columns] } = self.shape;
        let (group_channels, group_features) = (channels / groups, features / groups);
        let (plane, taps) = (rows.input * columns.input, rows.taps * columns.taps);
        let mut y = vec![0.0; self.lens()[2]];
        for (pixel, sums) in y.chunks_mut(features).enumerate() {
            let (image, row) = (pixel / columns.output / rows.output % batch, pixel / columns.output % rows.output);
            let across = self.meetings(columns, pixel % columns.output);
            for (row_tap, row) in self.meetings(rows, row) {
                for &(column_tap, column) in &across {
                    let (place, tap) = (row * columns.input + column, row_tap * columns.taps + column_tap);
                    for (feature, sum) in sums.iter_mut().enumerate() {
                        for offset in 0..group_channels {
                            let channel = feature / group_features * group_channels + offset;
                            let input = match self.method {
                                Method::Plain(Storage::Planar) => (image * channels + channel) * plane + place,
                                _ => (image * plane + place) * channels + channel,
                            };
                            let kernel = match self.method {
                                Method::Transposed => channel * group_features + feature % group_features,
                                _ => feature * group_channels + offset,
                            };
                            *sum += x[input] * f64::from(w[kernel * taps + tap]);
                        }
                    }
                }
            }
        }
        y
    }

    fn check(&self) {
        let ([x_len, w_len, y_len], features) = (self.lens(), self.shape.features);
        let (x, w, bias, residual) = (random(x_len, 1), random(w_len, 2), random(features, 3), random(y_len, 4));
        let (bias, residual) = (self.has_bias.then_some(&bias[..]), self.has_residual.then_some(&residual[..]));
        let mut wanted = self.naive(&widened(&x), &w);
        for (index, sum) in wanted.iter_mut().enumerate() {
            *sum += f64::from(bias.map_or(0.0, |bias| bias[index % features]));
            *sum = activated(self.activation, *sum + f64::from(residual.map_or(0.0, |residual| residual[index])));
        }
        let tolerance = 1e-5 * (1.0 + ((w_len / features) as f64).sqrt());
        let pool = Arc::new(ThreadPool::new(self.threads));
        for isa in Isa::available() {
            let (plan, mut workspace) = (self.plan(isa), Workspace::new().with_isa(isa).with_pool(pool.clone()));
            // Neither old results nor old scratch memory may show through. For Miri, spare scratch would hide overruns.
            let mut y = vec![f32::NAN; y_len];
            workspace.scratch(if cfg!(miri) { 0 } else { 1 << 14 }).fill(f32::NAN);
            let epilogue = Epilogue { bias, residual, activation: self.activation };
            plan.run(&x, &plan.pack(&w).unwrap(), epilogue, &mut y, &mut workspace);
            for (index, (&got, &want)) in y.iter().zip(&wanted).enumerate() {
                assert!(is_close(got, want, tolerance), "element {index} is {got}, not {want}, on {isa}: {self:?}");
            }
        }
    }
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

const ACTIVATIONS: [Activation; 4] =
    [Activation::Identity, Activation::Relu, Activation::HardSwish, Activation::QuickGelu { alpha: 1.0 }];

fn activated(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.max(0.0),
        Activation::HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
        _ => x / (1.0 + (-x).exp()),
    }
}

/// A window whose last position may fall short of the input's end, or lie wholly in the padding.
fn axis(most_outputs: usize, most_taps: usize) -> impl Strategy<Value = Axis> {
    let window = (1..=most_taps, select(&[1usize, 1, 2, 2, 3][..]), select(&[1usize, 1, 1, 2, 3][..]));
    (1..=most_outputs, window, select(&[0, 0, 1, 2, 4][..]), 0..5usize).prop_map(|(output, window, pad, after)| {
        let axis = Axis { input: 0, output, taps: window.0, stride: window.1, dilation: window.2, pad };
        Axis { input: (axis.reach(output) + 1).saturating_sub(pad as usize + after).max(1), ..axis }
    })
}

/// An odd window that keeps the size, but for its stride.
fn centered(input: usize, taps: usize, stride: usize) -> Axis {
    Axis { input, output: input.div_ceil(stride), taps, stride, dilation: 1, pad: (taps / 2) as isize }
}

fn shape(batch: usize, [channels, features, groups]: [usize; 3], axes: [Axis; 2]) -> ConvShape {
    ConvShape { batch, channels: channels * groups, features: features * groups, groups, axes }
}

fn case(core: impl Strategy<Value = (ConvShape, Method)>) -> impl Strategy<Value = Case> {
    (core, any::<[bool; 2]>(), select(&ACTIVATIONS[..]), 1..4usize).prop_map(
        |((shape, method), [has_bias, has_residual], activation, threads)| Case {
            shape,
            method,
            has_bias,
            has_residual,
            activation,
            threads,
        },
    )
}

fn direct() -> impl Strategy<Value = (ConvShape, Method)> {
    let storage = select(&[Storage::ChannelsLast, Storage::Planar][..]);
    (1..3usize, [1..6usize, 1..70, 1..3], [axis(4, 3), axis(7, 4)], storage)
        .prop_map(|(batch, channels, axes, storage)| (shape(batch, channels, axes), Method::Plain(storage)))
}

fn pointwise() -> impl Strategy<Value = (ConvShape, Method)> {
    (1..3usize, [1..20usize, 1..110, 1..3], [1..4usize, 1..8]).prop_map(|(batch, channels, sizes)| {
        (shape(batch, channels, sizes.map(Axis::pointwise)), Method::Plain(Storage::ChannelsLast))
    })
}

fn depthwise() -> impl Strategy<Value = (ConvShape, Method)> {
    (1..3usize, 2..50usize, [axis(3, 3), axis(19, 7)])
        .prop_map(|(batch, groups, axes)| (shape(batch, [1, 1, groups], axes), Method::Plain(Storage::ChannelsLast)))
}

fn winograd() -> impl Strategy<Value = (ConvShape, Method)> {
    let axis = || {
        (1..8usize, 0..3isize, 0..3usize).prop_map(|(output, pad, after)| {
            let input = (output + 2).saturating_sub(pad as usize + after).max(1);
            Axis { input, output, taps: 3, stride: 1, dilation: 1, pad }
        })
    };
    (1..3usize, 16..35usize, 1..60usize, [axis(), axis()], 2..=4usize).prop_map(
        |(batch, channels, features, axes, tile)| (shape(batch, [channels, features, 1], axes), Method::Winograd(tile)),
    )
}

fn transposed() -> impl Strategy<Value = (ConvShape, Method)> {
    let channels = prop_oneof![[1..6usize, 1..40, 1..3], [1..2usize, 1..2, 2..40]];
    let swapped = |axis: Axis| Axis { input: axis.output, output: axis.input, ..axis };
    (1..3usize, channels, [axis(3, 3), axis(6, 6)])
        .prop_map(move |(batch, channels, axes)| (shape(batch, channels, axes.map(swapped)), Method::Transposed))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn direct_matches_the_definition(case in case(direct())) {
        case.check();
    }

    #[test]
    fn pointwise_matches_the_definition(case in case(pointwise())) {
        case.check();
    }

    #[test]
    fn depthwise_matches_the_definition(case in case(depthwise())) {
        case.check();
    }

    #[test]
    fn winograd_matches_the_definition(case in case(winograd())) {
        case.check();
    }

    #[test]
    fn a_chain_changes_no_bit(
        windows in prop::collection::vec((0..4usize, select(&[1usize, 3, 5][..]), 1..3usize, 1..3usize), 2..5),
        (batch, height, band, threads) in (1..4usize, 9..30usize, 1..6usize, 1..5usize),
    ) {
        check_chain(&windows, batch, height, band, threads);
    }

    #[test]
    fn transposed_matches_the_definition(case in case(transposed())) {
        case.check();
    }
}

/// Compares a chain with its links run one after the other. Each window is a kind, taps, a stride and a dilation.
fn check_chain(windows: &[(usize, usize, usize, usize)], batch: usize, height: usize, band: usize, threads: usize) {
    let (isa, channels, mut size) = (Isa::detect(), 5, [height, 6]);
    let link = |(index, &(kind, taps, stride, dilation)): (usize, &(usize, usize, usize, usize))| {
        let rows = Axis { dilation, pad: (taps / 2 * dilation) as isize, ..centered(size[0], taps, stride) };
        let axes = [rows, centered(size[1], taps, stride)];
        size = axes.map(|axis| axis.output);
        let storage = if index == 0 && kind == 0 { Storage::Planar } else { Storage::ChannelsLast };
        let groups = if kind == 0 { 1 } else { channels };
        let shape = ConvShape { batch, channels, features: channels, groups, axes };
        let pooling = |pool| (Link::Pool(Pooling { pool, channels, axes }), None);
        let (link, filters) = match kind {
            0 | 1 => {
                let conv = Convolution::new(shape, storage, isa, 1);
                let filters = conv.pack(&random(channels * channels / groups * taps * taps, index as u64));
                (Link::Conv(conv), filters)
            }
            2 => pooling(Pool::Max),
            _ => pooling(Pool::PaddedAverage { after: [1, 0] }),
        };
        (link, (filters, random(batch * size[0] * size[1] * channels, 9)))
    };
    let (links, data): (Vec<_>, Vec<_>) = windows.iter().enumerate().map(link).unzip();
    let epilogue = |residual| Epilogue { bias: None, residual: Some(residual), activation: Activation::Tanh };
    let operands: Vec<_> =
        data.iter().map(|(filters, residual)| Some((filters.as_ref()?, epilogue(residual)))).collect();

    let x = random(batch * height * 6 * channels, 7);
    let mut wanted = x.clone();
    for ((link, operands), (_, residual)) in links.iter().zip(&operands).zip(&data) {
        let x = std::mem::replace(&mut wanted, vec![0.0; residual.len()]);
        link.run(&x, *operands, &mut wanted, &mut Workspace::new());
    }
    let chain = Chain::with_band(links, batch, band, threads);
    let (mut y, mut scratch) = (vec![f32::NAN; wanted.len()], vec![f32::NAN; chain.scratch_len()]);
    let mut workspace = Workspace::new().with_pool(Arc::new(ThreadPool::new(threads)));
    chain.run(&x, &operands, &mut y, &mut scratch, &mut workspace);
    assert_eq!(y, wanted);
}

#[test]
fn each_unrolled_depthwise_window_matches() {
    for (taps, stride) in [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)] {
        let axes = [centered(4, taps, stride), centered(51, taps, stride)];
        Case::new(shape(1, [1, 1, 21], axes), Method::Plain(Storage::ChannelsLast)).check();
    }
}

/// The random cases fit one block.
#[test]
fn work_that_is_cut_into_blocks_and_tasks_matches() {
    let (plain, one) = (Method::Plain(Storage::ChannelsLast), Axis::pointwise(1));
    let cases = [
        ("images", shape(9, [3, 17, 1], [centered(11, 3, 1); 2]), Method::Plain(Storage::Planar)),
        ("rows", shape(2, [3, 17, 1], [centered(53, 3, 2); 2]), Method::Plain(Storage::Planar)),
        ("columns", shape(2, [5, 20, 1], [one, centered(701, 3, 1)]), plain),
        ("unpadded columns", shape(1, [7, 33, 1], [Axis::pointwise(23), Axis::pointwise(37)]), plain),
        ("taps and features", shape(1, [130, 100, 1], [centered(3, 3, 2); 2]), plain),
        ("depthwise tiles", shape(2, [1, 1, 40], [centered(17, 3, 1); 2]), plain),
        ("winograd tiles", shape(3, [16, 9, 1], [centered(19, 3, 1); 2]), Method::Winograd(2)),
        ("winograd features", shape(1, [17, 100, 1], [centered(5, 3, 1); 2]), Method::Winograd(3)),
    ];
    for (_divided, shape, method) in cases {
        for (threads, activation) in [(1, ACTIVATIONS[2]), (3, ACTIVATIONS[3])] {
            Case { threads, activation, ..Case::new(shape, method) }.check();
        }
    }
}

#[test]
fn the_method_follows_the_shape() {
    let method = |batch, channels, size| {
        let shape = shape(batch, [channels, channels, 1], [centered(size, 3, 1); 2]);
        Convolution::new(shape, Storage::ChannelsLast, Isa::named("portable16").unwrap(), 1).name()
    };
    assert_eq!(method(8, 192, 9), "winograd 3x3");
    assert_eq!(method(1, 64, 56), "winograd 4x4");
    assert_eq!(method(2, 512, 7), "winograd 2x2");
    // Here the larger weights would take longer to read than the multiplications that they save.
    assert_eq!(method(1, 512, 4), "direct conv");
}

/// The largest error after some layers of convolution and Relu, over the largest output.
fn tower_errors(layers: usize, channels: usize, size: usize) -> [f64; 4] {
    let (isa, shape) = (Isa::detect(), shape(1, [channels, channels, 1], [centered(size, 3, 1); 2]));
    let methods = [Method::Plain(Storage::ChannelsLast), Method::Winograd(2), Method::Winograd(3), Method::Winograd(4)];
    let cases = methods.map(|method| Case::new(shape, method));
    let [x_len, w_len, _] = cases[0].lens();
    let mut results = cases.map(|_| random(x_len, 0));
    let mut exact = widened(&results[0]);
    for layer in 1..=layers {
        // This scale keeps the size of the values from layer to layer.
        let scale = (6.0 / (9 * channels) as f32).sqrt();
        let w: Vec<f32> = random(w_len, layer as u64).into_iter().map(|w| w * scale).collect();
        exact = cases[0].naive(&exact, &w).into_iter().map(|sum| sum.max(0.0)).collect();
        for (case, y) in cases.iter().zip(&mut results) {
            let (plan, epilogue) = (case.plan(isa), Epilogue { activation: Activation::Relu, ..Epilogue::default() });
            plan.run(&y.clone(), &plan.pack(&w).unwrap(), epilogue, y, &mut Workspace::new());
        }
    }
    let largest = exact.iter().copied().fold(0.0, f64::max);
    results
        .map(|y| y.iter().zip(&exact).map(|(&got, want)| (f64::from(got) - want).abs()).fold(0.0, f64::max) / largest)
}

#[test]
fn winograd_stays_accurate_through_a_tower() {
    let errors = tower_errors(20, 16, 9);
    assert!(errors.iter().all(|&error| error < 1e-5), "{errors:?}");
}

#[test]
#[ignore = "slow without --release; prints the table in docs/internals/engine.md"]
fn winograd_errors_of_wide_towers() {
    for (layers, channels) in [(1, 64), (1, 192), (1, 512), (20, 64), (20, 192)] {
        let errors = tower_errors(layers, channels, 12);
        println!("{layers} layers of {channels}: {}", errors.map(|error| format!("{error:.1e}")).join(" | "));
        assert!(errors.iter().all(|&error| error < 2e-5));
    }
}

mod small {
    use super::*;

    const PLAIN: Method = Method::Plain(Storage::ChannelsLast);

    fn check(channels: [usize; 3], axes: [Axis; 2], method: Method) {
        Case { threads: 2, ..Case::new(shape(1, channels, axes), method) }.check();
    }

    #[test]
    fn direct_pointwise_and_transposed() {
        check([2, 5, 1], [centered(2, 1, 1), centered(3, 3, 1)], PLAIN);
        check([1, 2, 2], [centered(3, 3, 2), centered(2, 1, 1)], Method::Plain(Storage::Planar));
        check([5, 9, 1], [Axis::pointwise(1), Axis::pointwise(5)], PLAIN);
        check([2, 3, 1], [Axis::pointwise(1), Axis { input: 2, output: 3, ..centered(3, 3, 2) }], Method::Transposed);
    }

    #[test]
    fn depthwise() {
        check([1, 1, 5], [centered(2, 3, 1), centered(3, 3, 1)], PLAIN);
        check([1, 1, 2], [centered(1, 1, 1), centered(5, 2, 2)], PLAIN);
    }

    #[test]
    fn winograd() {
        check([16, 1, 1], [centered(1, 3, 1), centered(3, 3, 1)], Method::Winograd(2));
    }

    #[test]
    fn a_chain() {
        check_chain(&[(0, 1, 2, 1), (2, 3, 2, 1)], 1, 5, 1, 2);
    }
}
