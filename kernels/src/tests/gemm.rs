use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use proptest::sample::select;

use super::{activation, is_close, random};
use crate::{Activation, Bias, Gemm, Isa, Matrix, PackedMatrix, RightOperand, ThreadPool, Workspace};

static POOL: LazyLock<Arc<ThreadPool>> = LazyLock::new(|| Arc::new(ThreadPool::new(4)));

#[derive(Clone, Copy, Debug)]
enum Layout {
    Rows,
    PaddedRows,
    Columns,
    Scattered,
}

const LAYOUTS: [Layout; 4] = [Layout::Rows, Layout::PaddedRows, Layout::Columns, Layout::Scattered];

/// A random matrix with NaN in every gap, so that using a value from outside it shows in the result.
struct Stored {
    data: Vec<f32>,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl Stored {
    fn new([rows, columns]: [usize; 2], layout: Layout, seed: u64) -> Stored {
        let strides = match layout {
            Layout::Rows => [columns, 1],
            Layout::PaddedRows => [columns + 3, 1],
            Layout::Columns => [1, rows + 1],
            Layout::Scattered => [2 * columns + 1, 2],
        };
        let len = if rows * columns == 0 { 0 } else { (rows - 1) * strides[0] + (columns - 1) * strides[1] + 1 };
        let mut data = vec![f32::NAN; len];
        for (index, value) in random(rows * columns, seed).into_iter().enumerate() {
            data[index / columns * strides[0] + index % columns * strides[1]] = value;
        }
        Stored { data, shape: [rows, columns], strides }
    }

    fn view(&self) -> Matrix<'_> {
        Matrix::strided(&self.data, self.shape, self.strides)
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.data[row * self.strides[0] + column * self.strides[1]].into()
    }
}

#[derive(Clone, Copy, Debug)]
struct Case {
    /// M, K and N.
    sizes: [usize; 3],
    layouts: [Layout; 2],
    alpha: f32,
    beta: f32,
    /// Whether the bias varies by row, and by column.
    bias: Option<[bool; 2]>,
    residual: bool,
    /// Replaces one element of each operand.
    special: Option<f32>,
}

impl Case {
    /// A case that uses the whole epilogue.
    fn new(sizes: [usize; 3], layouts: [Layout; 2]) -> Case {
        Case { sizes, layouts, alpha: 0.5, beta: -2.0, bias: Some([false, true]), residual: true, special: None }
    }

    /// Compares with a naive loop: on each instruction set, and with each way to supply `B`.
    fn check(self) {
        self.check_on(1);
    }

    fn check_on(self, threads: usize) {
        let pool = Arc::new(ThreadPool::new(threads));
        let Case { sizes: [m, k, n], alpha, beta, .. } = self;
        let (mut a, mut b) = (Stored::new([m, k], self.layouts[0], 1), Stored::new([k, n], self.layouts[1], 2));
        let mut residual = Stored::new([m, n], Layout::PaddedRows, 3);
        let [by_row, by_column] = self.bias.unwrap_or_default();
        let mut bias = Stored::new([if by_row { m } else { 1 }, if by_column { n } else { 1 }], Layout::Rows, 4);
        for operand in [&mut a, &mut b, &mut residual, &mut bias] {
            if let (Some(special), [rows @ (1..), columns @ (1..)]) = (self.special, operand.shape) {
                operand.data[(rows - 1) * operand.strides[0] + columns / 2 * operand.strides[1]] = special;
            }
        }
        let naive = |i: usize, j: usize| {
            let product: f64 = (0..k).map(|step| a.at(i, step) * b.at(step, j)).sum();
            let bias = self.bias.filter(|_| beta != 0.0).map_or(0.0, |_| bias.at(i % bias.shape[0], j % bias.shape[1]));
            f64::from(alpha) * product + f64::from(beta) * bias + if self.residual { residual.at(i, j) } else { 0.0 }
        };
        let wants: Vec<f64> = (0..m * n).map(|index| naive(index / n, index % n)).collect();
        let bias_values = &bias.data[..bias.shape[0] * bias.shape[1]];
        let bias = self.bias.map(|_| Bias::from_shape(bias_values, &bias.shape, [m, n]).unwrap());

        for isa in Isa::available() {
            let packed = PackedMatrix::new(b.view(), isa);
            let mut workspace = Workspace::new().with_isa(isa).with_pool(Arc::clone(&pool));
            for (form, b) in [RightOperand::from(b.view()), (&packed).into()].into_iter().enumerate() {
                let gemm = Gemm::new(a.view(), b).alpha(alpha).beta(beta).bias(bias);
                let mut y = vec![77.0; (m + 1) * (n + 2)];
                gemm.residual(self.residual.then(|| residual.view())).run_strided(&mut y, n + 2, &mut workspace);
                for (index, &got) in y.iter().enumerate() {
                    let (i, j) = (index / (n + 2), index % (n + 2));
                    let want = if i < m && j < n { wants[i * n + j] } else { 77.0 };
                    let close = is_close(got, want, 2e-7 * (k + 8) as f64);
                    assert!(close, "{self:?}, form {form} on {isa}: ({i}, {j}) is {got}, not {want}");
                }
            }
        }
    }
}

prop_compose! {
    fn cases()(
        m in prop_oneof![0..4usize, 0..20usize],
        k in prop_oneof![0..6usize, 0..70usize],
        n in prop_oneof![0..6usize, 0..110usize],
        layouts in [select(&LAYOUTS[..]), select(&LAYOUTS[..])],
        alpha in select(vec![1.0f32, 0.0, -0.75]),
        beta in select(vec![1.0f32, 0.0, 1.5]),
        bias: Option<[bool; 2]>,
        residual: bool,
        special in proptest::option::weighted(0.3, select(vec![f32::NAN, f32::INFINITY, f32::NEG_INFINITY])),
    ) -> Case {
        Case { sizes: [m, k, n], layouts, alpha, beta, bias, residual, special }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn awkward_sizes_layouts_and_epilogues(case in cases()) {
        case.check();
    }
}

#[test]
fn every_tile_size() {
    for m in 1..=9 {
        for n in [1, 4, 5, 8, 9, 12, 15, 16, 17, 32, 33, 47, 48, 49, 64, 65] {
            Case::new([m, 5, n], [Layout::PaddedRows; 2]).check();
        }
    }
}

#[test]
fn single_rows_dot_products_and_many_blocks() {
    for sizes in [[1, 37, 601], [1, 1030, 209], [3, 70, 11], [11, 70, 2], [9, 1030, 17], [520, 3, 5], [130, 1020, 1]] {
        Case::new(sizes, [Layout::PaddedRows, Layout::PaddedRows]).check();
        Case::new(sizes, [Layout::PaddedRows, Layout::Columns]).check();
    }
    Case::new([520, 3, 5], [Layout::Columns, Layout::Rows]).check();
    Case::new([5, 1030, 9], [Layout::Columns, Layout::Rows]).check();
}

#[test]
fn an_empty_depth_leaves_the_epilogue() {
    for layout in LAYOUTS {
        Case::new([1, 0, 250], [layout; 2]).check();
        Case::new([9, 0, 50], [layout; 2]).check();
    }
}

#[test]
fn a_fused_activation_equals_a_separate_one() {
    let (mut a, b) = (Stored::new([9, 7], Layout::Rows, 1), Stored::new([7, 53], Layout::Rows, 2));
    (a.data[0], a.data[7]) = (f32::NAN, f32::INFINITY);
    let gemm = Gemm::new(a.view(), b.view()).bias(Bias::Scalar(&0.25));
    for isa in Isa::available() {
        let workspace = &mut Workspace::new().with_isa(isa);
        for activation in activation::ALL {
            let (mut fused, mut separate) = ([0.0; 9 * 53], [0.0; 9 * 53]);
            gemm.activation(activation).run(&mut fused, workspace);
            gemm.run(&mut separate, workspace);
            activation.apply_in_place(&mut separate, isa);
            assert!(
                fused.iter().zip(separate).all(|(&got, want)| is_close(got, want.into(), 0.0)),
                "{activation:?} on {isa}"
            );
        }
    }
}

#[test]
fn threads_do_not_change_a_bit() {
    for [m, k, n] in [[1, 300, 500], [70, 260, 30], [9, 600, 50], [50, 110, 100], [900, 300, 1]] {
        let (a, b) = (Stored::new([m, k], Layout::Rows, 1), Stored::new([k, n], Layout::Columns, 2));
        let bias = random(m * n, 3);
        for isa in Isa::available() {
            let packed = PackedMatrix::new(b.view(), isa);
            for b in [RightOperand::from(b.view()), (&packed).into()] {
                let gemm = Gemm::new(a.view(), b).bias(Bias::Full(&bias)).activation(Activation::Tanh);
                let (mut alone, mut shared) = (vec![f32::NAN; m * n], vec![f32::NAN; m * n]);
                gemm.run(&mut alone, &mut Workspace::new().with_isa(isa));
                gemm.run(&mut shared, &mut Workspace::new().with_pool(Arc::clone(&POOL)).with_isa(isa));
                assert!(alone == shared, "{m}x{k}x{n} on {isa}");
            }
        }
    }
}

#[test]
fn packed_weights_bring_their_instruction_set() {
    let identity: Vec<f32> = (0..50 * 50).map(|index| f32::from(index % 51 == 0)).collect();
    let (a, mut y) = (random(50, 1), [0.0; 50]);
    for isa in Isa::available() {
        let packed = PackedMatrix::new(Matrix::new(&identity, 50, 50), isa);
        Gemm::new(Matrix::new(&a, 1, 50), &packed).run(&mut y, &mut Workspace::new());
        assert_eq!(a, y);
    }
}

#[test]
fn a_bias_that_does_not_broadcast_is_refused() {
    for shape in [&[2][..], &[3, 1], &[3, 2], &[1, 1, 3]] {
        assert!(Bias::from_shape(&vec![0.0; shape.iter().product()], shape, [2, 3]).is_none(), "{shape:?}");
    }
    assert!(Bias::from_shape(&[0.0; 2], &[3], [2, 3]).is_none());
}

#[test]
#[should_panic = "does not fit 5 elements"]
fn a_short_result_is_refused() {
    Gemm::new(Matrix::new(&[0.0; 2], 2, 1), Matrix::new(&[0.0; 3], 1, 3)).run(&mut [0.0; 5], &mut Workspace::new());
}

#[test]
#[should_panic = "does not fit 4 elements"]
fn strides_that_overflow_are_refused() {
    Matrix::strided(&[0.0; 4], [3, 1], [usize::MAX / 2 + 1, 1]);
}

mod small {
    use super::{Case, Layout};

    #[test]
    fn tiles_single_rows_and_dot_products() {
        Case::new([9, 2, 9], [Layout::PaddedRows, Layout::Rows]).check_on(2);
        Case::new([5, 5, 5], [Layout::Columns, Layout::Columns]).check_on(2);
        Case::new([2, 2, 3], [Layout::Scattered, Layout::Scattered]).check();
        Case::new([1, 2, 49], [Layout::Rows, Layout::Rows]).check_on(2);
        Case::new([2, 33, 2], [Layout::Rows, Layout::Columns]).check();
        Case::new([2, 0, 3], [Layout::Rows, Layout::Rows]).check();
    }
}
