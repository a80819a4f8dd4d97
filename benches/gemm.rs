//! `relu(X·W + b)` on one thread: our kernel fused and unfused, beside ONNX Runtime and Rust GEMM crates.
//!
//! An element of throughput is one floating-point operation, so `Gelem/s` reads as GFLOP/s.

use std::hint::black_box;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput};
use graphwright::check::{Engine, SessionOptions, Tensors};
use graphwright::ir::Model;
use graphwright::kernels::{Activation, Bias, Gemm, Matrix, PackedMatrix, Workspace};
use graphwright::passes::Level;
use graphwright::tensor::Tensor;
use ndarray::{Array1, Array2};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

/// M, K and N.
const SHAPES: [[usize; 3]; 9] = [
    [1, 768, 3072],
    [8, 256, 256],
    [8, 768, 768],
    [32, 2187, 256],
    [64, 64, 64],
    [128, 384, 1536],
    [128, 768, 3072],
    [512, 512, 512],
    [1024, 1024, 1024],
];

/// The operands of one dense layer.
struct Layer {
    x: Array2<f32>,
    w: Array2<f32>,
    b: Array1<f32>,
}

impl Layer {
    fn random([m, k, n]: [usize; 3]) -> Layer {
        let mut generator = Pcg32::seed_from_u64(0);
        let mut draw = || generator.random_range(-1.0..1.0);
        Layer {
            x: Array2::from_shape_simple_fn((m, k), &mut draw),
            w: Array2::from_shape_simple_fn((k, n), &mut draw),
            b: Array1::from_shape_simple_fn(n, &mut draw),
        }
    }

    fn model(&self) -> graphwright::Result<Model> {
        let ((m, k), n) = (self.x.dim(), self.b.len());
        let mut model = graphwright::text::parse(&format!(
            r#"<ir_version: 8, opset_import: ["" : 17]>
            dense (float[{m},{k}] x, float[{k},{n}] w, float[{n}] b) => (float[{m},{n}] y) {{
                product = MatMul(x, w)
                sum = Add(product, b)
                y = Relu(sum)
            }}"#
        ))?;
        let weights: Vec<_> = model.required_inputs().skip(1).map(|input| input.value()).collect();
        model.set_initializer(weights[0], Tensor::from_array(&self.w));
        model.set_initializer(weights[1], Tensor::from_array(&self.b));
        model.freeze_defaults();
        Ok(model)
    }
}

/// Times implementations of one layer, each after checking its answer.
struct Contest<'a> {
    group: BenchmarkGroup<'a, WallTime>,
    layer: Layer,
    expected: Array2<f32>,
}

impl Contest<'_> {
    fn check(&self, name: &str, y: &[f32]) {
        let agrees = y.iter().zip(&self.expected).all(|(got, want)| (got - want).abs() < 1e-3);
        assert!(agrees && y.len() == self.expected.len(), "{name} computes something else");
    }

    fn kernel(&mut self, name: &str, mut run: impl FnMut(&Layer, &mut Array2<f32>)) {
        let mut y = Array2::zeros(self.expected.dim());
        run(&self.layer, &mut y);
        self.check(name, values(&y));
        self.group.bench_function(name, |bencher| bencher.iter(|| run(black_box(&self.layer), black_box(&mut y))));
    }

    /// An engine's time includes handing the tensors over, which shows on the smallest shapes.
    fn engine(&mut self, name: &str, engine: Engine) -> graphwright::Result<()> {
        let mut options = SessionOptions::default();
        (options.threads, options.engine_level) = (Some(1), Level::All);
        let mut session = engine.load(&self.layer.model()?, &options)?;
        let inputs = Tensors::from([("x".to_owned(), Tensor::from_array(&self.layer.x))]);
        self.check(name, &session.run(&inputs)?["y"].values()?);
        self.group.bench_function(name, |bencher| bencher.iter(|| session.run(&inputs).expect("it ran before")));
        Ok(())
    }

    fn graphwright(&mut self) {
        let workspace = &mut Workspace::new();
        let weights = PackedMatrix::new(matrix(&self.layer.w), workspace.isa());
        self.kernel("fused", |layer, y| {
            Gemm::new(matrix(&layer.x), &weights)
                .bias(Bias::PerColumn(values(&layer.b)))
                .activation(Activation::Relu)
                .run(values_mut(y), workspace);
        });
        // The same product, then a pass over the result for each of Add and Relu.
        self.kernel("unfused", |layer, y| {
            Gemm::new(matrix(&layer.x), &weights).run(values_mut(y), workspace);
            *y += &layer.b;
            Activation::Relu.apply_in_place(values_mut(y), workspace.isa());
        });
    }

    /// The GEMM crate behind ndarray. It packs the weights on every call.
    fn matrixmultiply(&mut self) {
        self.kernel("matrixmultiply", |layer, y| {
            y.assign(&layer.b);
            ndarray::linalg::general_mat_mul(1.0, &layer.x, &layer.w, 1.0, y);
            y.mapv_inplace(relu);
        });
    }

    #[cfg(feature = "bench-rten")]
    fn rten(&mut self) {
        use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions};

        fn view(array: &Array2<f32>) -> rten_tensor::Matrix<'_, f32> {
            rten_tensor::Matrix::from_data([array.nrows(), array.ncols()], values(array))
        }
        let executor = GemmExecutor::<f32, f32, f32>::new();
        let packed = executor.prepack_b(view(&self.layer.w));
        self.kernel("rten-gemm", |layer, y| {
            // Its fast path for one row takes unpacked weights only.
            let weights =
                if layer.x.nrows() == 1 { GemmInputB::Unpacked(view(&layer.w)) } else { GemmInputB::Packed(&packed) };
            let options = GemmOptions { bias: Some(BiasVector::Row(values(&layer.b))), ..GemmOptions::default() };
            executor.gemm(values_mut(y), GemmInputA::Unpacked(view(&layer.x)), weights, options).expect("sizes agree");
            Activation::Relu.apply_in_place(values_mut(y), graphwright::kernels::Isa::detect());
        });
    }
}

fn relu(x: f32) -> f32 {
    x.max(0.0)
}

fn values<D: ndarray::Dimension>(array: &ndarray::Array<f32, D>) -> &[f32] {
    array.as_slice().expect("arrays are made row-major")
}

fn values_mut(array: &mut Array2<f32>) -> &mut [f32] {
    array.as_slice_mut().expect("arrays are made row-major")
}

fn matrix(array: &Array2<f32>) -> Matrix<'_> {
    Matrix::new(values(array), array.nrows(), array.ncols())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    Engine::Ort.require().map_err(|error| error.to_string())?;
    // rten-gemm works on rayon's global pool: make that this thread alone.
    #[cfg(feature = "bench-rten")]
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;

    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .configure_from_args();
    for [m, k, n] in SHAPES {
        let mut group = criterion.benchmark_group(format!("{m}x{k}x{n}"));
        group.throughput(Throughput::Elements((2 * m * k * n) as u64)).sampling_mode(criterion::SamplingMode::Flat);
        let layer = Layer::random([m, k, n]);
        let expected = (layer.x.dot(&layer.w) + &layer.b).mapv(relu);
        let mut contest = Contest { group, layer, expected };
        contest.graphwright();
        contest.engine("onnxruntime", Engine::Ort)?;
        contest.matrixmultiply();
        #[cfg(feature = "bench-rten")]
        contest.rten();
        #[cfg(feature = "tract")]
        contest.engine("tract", Engine::Tract)?;
    }
    criterion.final_summary();
    Ok(())
}
