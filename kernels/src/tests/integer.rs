//! Integer products and convolutions against naive loops. The sums must be exact.

use proptest::prelude::*;

use super::*;
use crate::{Activation, Axis, ConvShape, IntegerFilters, IntegerGemm, Left, Levels, PackedLevels, Pool, Pooling};
use crate::{Quantization, Rescaling, Results, Workspace, look_up};

fn number(byte: u8, signed: bool) -> i32 {
    if signed { byte.cast_signed().into() } else { byte.into() }
}

fn quantization(zero: u8, signed: bool) -> Quantization {
    Quantization { scale: 1.0, zero: number(zero, signed), signed }
}

fn zero_of(zeros: &[u8], column: usize, signed: bool) -> i32 {
    number(zeros.get(column).or(zeros.first()).copied().unwrap_or(0), signed)
}

/// `zeros` is 0 for none, 1 for one, and 2 for one in each column.
fn check_product(
    [rows, depth, columns]: [usize; 3],
    [signed_a, signed_b, by_columns]: [bool; 3],
    zeros: usize,
    seed: u64,
) {
    let (a, b, zeros) =
        (bytes(rows * depth, seed), bytes(depth * columns, seed + 1), bytes([0, 1, columns][zeros], seed + 2));
    let (strides, quantization) =
        (if by_columns { [1, depth] } else { [columns, 1] }, quantization(seed as u8, signed_a));
    let sum = |row: usize, column: usize| -> i32 {
        let right = |step: usize| {
            number(b[step * strides[0] + column * strides[1]], signed_b) - zero_of(&zeros, column, signed_b)
        };
        (0..depth).map(|step| (number(a[row * depth + step], signed_a) - quantization.zero) * right(step)).sum()
    };
    let want: Vec<_> = (0..rows * columns).map(|at| sum(at / columns, at % columns)).collect();
    for mut workspace in workspaces() {
        let levels = Levels { bytes: &b, shape: [depth, columns], strides, signed: signed_b, zeros: &zeros };
        let (packed, mut got) = (PackedLevels::new(levels, workspace.isa()).unwrap(), vec![-1; want.len()]);
        let gemm = IntegerGemm { a: Left::Levels(&a), quantization, b: packed.borrowed(), rescaling: Rescaling::NONE };
        gemm.run(Results::Sums(&mut got), &mut workspace);
        assert_eq!(got, want, "{}", workspace.isa());
    }
}

fn axis() -> impl Strategy<Value = Axis> {
    (1..8usize, 1..6usize, 1..3usize, 1..3usize, 0..3isize, 0..3usize).prop_map(
        |(output, taps, stride, dilation, pad, after)| {
            let axis = Axis { input: 0, output, taps, stride, dilation, pad };
            Axis { input: axis.reach(output).saturating_sub(pad as usize + after).max(1), ..axis }
        },
    )
}

/// The index of each element of a channels-last image that a window meets, with the number of its tap.
fn window(axes: [Axis; 2], channels: usize, pixel: usize) -> impl Iterator<Item = (usize, usize)> {
    let [rows, columns] = axes;
    let (line, column) = (pixel / columns.output, pixel % columns.output);
    rows.taps_inside(line % rows.output).flat_map(move |down| {
        let row = line / rows.output * rows.input + rows.position(line % rows.output, down) as usize;
        let at = move |across| (row * columns.input + columns.position(column, across) as usize) * channels;
        columns.taps_inside(column).map(move |across| (at(across), down * columns.taps + across))
    })
}

fn check_convolution(shape: ConvShape, [signed_x, signed_w]: [bool; 2], zeros: usize, seed: u64) {
    let ConvShape { batch, channels, features, groups, axes } = shape;
    let (x, w) =
        (bytes(batch * axes[0].input * axes[1].input * channels, seed), bytes(features * shape.depth(), seed + 1));
    let (zeros, quantization, own) =
        (bytes([0, 1, features][zeros], seed + 2), quantization(seed as u8, signed_x), channels / groups);
    let sum = |pixel: usize, feature: usize| -> i32 {
        let product = |at: usize, tap: usize, channel: usize| {
            let weight = number(w[(feature * own + channel) * shape.taps() + tap], signed_w)
                - zero_of(&zeros, feature, signed_w);
            (number(x[at + feature / (features / groups) * own + channel], signed_x) - quantization.zero) * weight
        };
        window(axes, channels, pixel).flat_map(|(at, tap)| (0..own).map(move |channel| product(at, tap, channel))).sum()
    };
    let want: Vec<_> = (0..shape.pixels() * features).map(|at| sum(at / features, at % features)).collect();
    for mut workspace in workspaces() {
        let (filters, mut got) =
            (IntegerFilters::new(&shape, &w, signed_w, &zeros, workspace.isa()).unwrap(), vec![-1; want.len()]);
        filters.convolve(&shape, (&x, quantization), Rescaling::NONE, Results::Sums(&mut got), &mut workspace);
        assert_eq!(got, want, "{}", workspace.isa());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn products_are_exact(rows in 1..40usize, depth in 1..140usize, columns in 1..90usize, forms: [bool; 3], zeros in 0..3usize, seed in 0..1000u64) {
        check_product([rows, depth, columns], forms, zeros, seed);
    }

    #[test]
    fn convolutions_are_exact(axes in [axis(), axis()], groups in 1..3usize, own in [1..12usize, 1..20usize], signs: [bool; 2], zeros in 0..3usize, seed in 0..1000u64) {
        check_convolution(ConvShape { batch: 2, channels: groups * own[0], features: groups * own[1], groups, axes }, signs, zeros, seed);
    }

    #[test]
    fn depthwise_convolutions_are_exact(axes in [axis(), axis()], groups in 2..40usize, signs: [bool; 2], zeros in 0..3usize, seed in 0..1000u64) {
        check_convolution(ConvShape { batch: 2, channels: groups, features: groups, groups, axes }, signs, zeros, seed);
    }

    #[test]
    fn a_pool_finds_the_greatest_level(axes in [axis(), axis()], channels in 1..20usize, signed: bool) {
        let x = bytes(2 * axes[0].input * axes[1].input * channels, 5);
        let greatest = |at: usize| {
            let levels = window(axes, channels, at / channels).map(|(pixel, _)| x[pixel + at % channels]);
            levels.max_by_key(|&level| number(level, signed)).unwrap_or(if signed { 0x80 } else { 0 })
        };
        let want: Vec<_> = (0..2 * axes[0].output * axes[1].output * channels).map(greatest).collect();
        for mut workspace in workspaces() {
            let mut got = vec![1; want.len()];
            Pooling { pool: Pool::Max, channels, axes }.max_of_levels(&x, signed, &mut got, &mut workspace);
            prop_assert_eq!(&got, &want);
        }
    }
}

#[test]
fn long_lines_and_tall_products_are_cut_into_blocks() {
    check_product([400, 70, 40], [false, true, false], 2, 1);
    check_product([3, 1200, 330], [true, true, true], 0, 2);
    let axes = [3, 150].map(|len| Axis { taps: 3, pad: 1, ..Axis::pointwise(len) });
    check_convolution(ConvShape { batch: 1, channels: 40, features: 40, groups: 40, axes }, [false, true], 0, 3);
    check_convolution(ConvShape { batch: 1, channels: 3, features: 5, groups: 1, axes }, [false, true], 0, 4);
}

#[test]
fn the_largest_levels_do_not_saturate() {
    for (mut workspace, weight) in workspaces()
        .flat_map(|workspace| [127i8, -128].map(|weight| (Workspace::new().with_isa(workspace.isa()), weight)))
    {
        let levels =
            Levels { bytes: &[weight.cast_unsigned(); 64], shape: [64, 1], strides: [1, 1], signed: true, zeros: &[] };
        let (b, mut sum) = (PackedLevels::new(levels, workspace.isa()).unwrap(), [0]);
        let gemm = IntegerGemm {
            a: Left::Levels(&[255; 64]),
            quantization: quantization(0, false),
            b: b.borrowed(),
            rescaling: Rescaling::NONE,
        };
        gemm.run(Results::Sums(&mut sum), &mut workspace);
        assert_eq!(sum, [64 * 255 * i32::from(weight)], "{}", workspace.isa());
    }
}

/// With scales that are powers of two, every step is exact, so all paths to levels must agree with those to floats.
#[test]
fn requantizing_in_the_epilogue_equals_quantizing_afterwards() {
    let ([rows, depth, columns], to) = ([9, 20, 21], Quantization { scale: 0.25, zero: -7, signed: true });
    let (a, b, residual) = (random(rows * depth, 1), bytes(depth * columns, 2), random(rows * columns, 3));
    let (addends, bias): (Vec<_>, Vec<_>) =
        (0..columns).map(|column| (100 * column as i32, column as f32 / 8.0)).unzip();
    let plain =
        Rescaling { addends: &addends, scale: 1.0 / 4096.0, column_scales: &[2.0], bias: &bias, ..Rescaling::NONE };
    let full = Rescaling { row_scales: &[0.5; 9], residual: &residual, activation: Activation::HardSwish, ..plain };
    for mut workspace in workspaces() {
        let isa = workspace.isa();
        let b = PackedLevels::new(
            Levels { bytes: &b, shape: [depth, columns], strides: [columns, 1], signed: true, zeros: &[] },
            isa,
        )
        .unwrap();
        for rescaling in [plain, Rescaling { activation: Activation::Relu, ..plain }, full] {
            let gemm = IntegerGemm {
                a: Left::Floats(&a),
                quantization: Quantization::covering(&a, isa),
                b: b.borrowed(),
                rescaling,
            };
            let (mut floats, mut got, mut want) =
                (vec![0.0; rows * columns], vec![0; rows * columns], vec![0; rows * columns]);
            gemm.run(Results::Floats(&mut floats), &mut workspace);
            gemm.run(Results::Levels(&mut got, to), &mut workspace);
            to.quantize(&floats, &mut want, isa);
            assert!(got == want && want.iter().any(|&level| level != want[0]), "{isa}");
        }
    }
}

#[test]
fn quantizing_rounds_to_even_and_saturates() {
    let (values, mut levels) = ([0.25, 0.75, -0.25, 1e9, f32::NEG_INFINITY, f32::NAN], [0; 6]);
    for isa in Isa::available() {
        Quantization { scale: 0.5, zero: 3, signed: true }.quantize(&values, &mut levels, isa);
        assert_eq!(levels.map(u8::cast_signed), [3, 5, 3, 127, -128, -128]);
    }
}

#[test]
fn a_table_is_read_at_every_index() {
    let (table, indices) = (std::array::from_fn(|index| !(index as u8)), bytes(1000, 1));
    for isa in Isa::available() {
        let mut entries = vec![0; indices.len()];
        look_up(&table, &indices, &mut entries, isa);
        assert!(entries.iter().zip(&indices).all(|(&entry, &index)| entry == !index));
    }
}

mod small {
    use super::*;

    #[test]
    fn a_product_and_two_convolutions_end_in_partial_tiles() {
        check_product([5, 6, 9], [false, false, false], 2, 1);
        let axes = [2, 3].map(|len| Axis { taps: 2, pad: 1, ..Axis::pointwise(len) });
        [1, 5].into_iter().for_each(|groups| {
            check_convolution(ConvShape { batch: 1, channels: 5, features: 5, groups, axes }, [true, false], 1, 2)
        });
    }
}
