//! Plans against the node-by-node interpreter, which shares none of their layouts, fusions or buffers.

mod attention;
mod control;
mod convolutions;
mod decoding;
mod formulas;
mod layouts;
mod precision;
mod products;
mod quantized;
mod sequences;
mod session;
mod small;

use indexmap::IndexMap;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::interpret::Interpreter;
use super::{Options, Plan, flatten};
use crate::ir::{DimSize, Model};
use crate::tensor::{DType, Tensor};
use graphwright_kernels::Isa;

type Feed = IndexMap<String, Tensor>;

/// Parses a graph, and any functions after it.
fn model(graph: &str) -> Model {
    let header = r#"<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1, "local" : 1]>"#;
    crate::text::parse(&format!("{header} {graph}")).unwrap_or_else(|error| panic!("{error}\n{graph}"))
}

/// Writes sizes or axes as the text syntax lists them.
fn list(numbers: &[impl ToString]) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// Floats between -1 and 1, and any byte; anything else is 0 or 1.
fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let mut generator = Pcg32::seed_from_u64(seed);
    let mut draw = |_| match dtype {
        DType::U8 => generator.random::<u8>().into(),
        DType::I8 => generator.random::<i8>().into(),
        _ if dtype.is_float() => generator.random_range(-1.0..1.0),
        _ => generator.random_range(0..2).into(),
    };
    Tensor::from_f64s(dtype, shape, &(0..shape.iter().product()).map(&mut draw).collect::<Vec<f64>>()).unwrap()
}

/// A value for each input. Named sizes are all `free_size`.
fn feed(model: &Model, free_size: usize, seed: u64) -> Feed {
    let size = |size: &DimSize| if let DimSize::Value(size) = *size { size as usize } else { free_size };
    let mut feed = Feed::new();
    for (port, seed) in model[model.main()].inputs().iter().zip(100 * seed..) {
        let declared = port.info.tensor().unwrap();
        let shape: Vec<_> = declared.shape.iter().flatten().map(|dim| size(&dim.size)).collect();
        feed.insert(model[port.value()].name.clone(), random(declared.dtype, &shape, seed));
    }
    feed
}

fn interpret(model: &Model, feed: &Feed) -> Vec<Tensor> {
    let program = flatten::main_graph(model).unwrap();
    Interpreter::default().interpret(&program, feed.values().cloned().collect()).unwrap()
}

fn assert_close(got: &Feed, want: &[Tensor], context: &str) {
    assert_eq!(got.len(), want.len());
    for ((name, got), want) in got.iter().zip(want) {
        assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "`{name}` of {context}");
        let tolerance = match want.dtype() {
            DType::F16 => 4e-3,
            DType::F32 => 2e-5,
            _ => 0.0,
        };
        let (got, want) = (got.to_f64s().unwrap(), want.to_f64s().unwrap());
        let scale = want.iter().filter(|x| x.is_finite()).fold(1.0, |largest: f64, x| largest.max(x.abs()));
        for (index, (got, want)) in got.into_iter().zip(want).enumerate() {
            let is_close = got == want || (got - want).abs() <= tolerance * scale || (got.is_nan() && want.is_nan());
            assert!(is_close, "`{name}`[{index}] is {got}, not {want}, in {context}");
        }
    }
}

/// Checks a graph with and without threads and fusion, and returns the kernels of its fused plan.
/// Inputs whose names start with `w` become weights.
fn check(graph: &str) -> Vec<&'static str> {
    check_with(graph, &[])
}

/// Like [`check`], with some inputs given.
fn check_with(graph: &str, given: &[(&str, Tensor)]) -> Vec<&'static str> {
    let mut model = model(graph);
    let mut feeds = [feed(&model, 3, 1), feed(&model, 3, 2)];
    feeds.iter_mut().for_each(|feed| feed.extend(given.iter().map(|(name, x)| (name.to_string(), x.clone()))));
    for value in model[model.main()].inputs().iter().map(|port| port.value()).collect::<Vec<_>>() {
        let name = model[value].name.clone();
        if name.starts_with('w') {
            feeds[0].shift_remove(&name);
            model.set_initializer(value, feeds[1].shift_remove(&name).unwrap());
        }
    }
    model.freeze_defaults();
    let wanted = feeds.each_ref().map(|feed| interpret(&model, feed));

    let portable = Isa::named("portable").unwrap();
    let mut kernels = Vec::new();
    for (threads, fuse, isa) in [(1, false, Isa::detect()), (1, true, portable), (3, true, Isa::detect())] {
        let plan = Plan::new(&model, &Options { threads, fuse, isa }).unwrap();
        let mut session = plan.session();
        // The second run meets what the first left in the buffers.
        for (feed, want) in feeds.iter().zip(&wanted) {
            feed.iter().for_each(|(name, tensor)| session.set_input(name, tensor).unwrap());
            kernels = session.profile().unwrap().iter().map(|timing| timing.kernel).collect();
            assert_close(&session.outputs().unwrap(), want, &format!("{threads} threads, {isa}: {graph}"));
        }
    }
    kernels
}
