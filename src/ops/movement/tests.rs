use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use rustc_hash::FxHashMap;

use crate::dim::{Dim, Symbol};
use crate::error::Result;
use crate::ir::Operator;
use crate::ops::{Call, Fact, NEWEST_OPSET, Symbols};
use crate::tensor::{DType, Tensor};

fn infer(op: &Operator, opset: i64, inputs: &[Fact], outputs: usize) -> Result<Vec<Fact>> {
    Call::new(op, opset, inputs.iter().map(Some), outputs, &Symbols::default()).unwrap().infer()
}

fn evaluate(op: &Operator, opset: i64, inputs: &[Tensor], outputs: usize) -> Result<Vec<Tensor>> {
    let inputs: Vec<Fact> = inputs.iter().cloned().map(Fact::from).collect();
    Call::new(op, opset, inputs.iter().map(Some), outputs, &Symbols::default()).unwrap().evaluate()
}

fn ints(values: &[i64]) -> Tensor {
    Tensor::vector(values)
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::new(shape, (1..).take(shape.iter().product()).collect::<Vec<i64>>()).unwrap()
}

/// Draws calls that are often valid and often not, and hides parts of their operands behind the sizes `n` and `m`.
struct Generator {
    rng: Pcg64,
    sizes: [i64; 2],
}

const OPERATORS: [&str; 33] = [
    "CenterCropPad",
    "Compress",
    "Concat",
    "ConstantOfShape",
    "DepthToSpace",
    "Expand",
    "EyeLike",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Identity",
    "NonZero",
    "OneHot",
    "Pad",
    "Range",
    "Reshape",
    "ReverseSequence",
    "ScatterElements",
    "ScatterND",
    "Shape",
    "Size",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "TensorScatter",
    "Tile",
    "TopK",
    "Transpose",
    "Trilu",
    "Unique",
    "Unsqueeze",
];

impl Generator {
    fn number(&mut self, low: i64, high: i64) -> i64 {
        let extreme = *[i64::MIN, i64::MIN + 1, i64::MAX].choose(&mut self.rng).unwrap();
        if self.rng.random_ratio(1, 24) { extreme } else { self.rng.random_range(low..=high) }
    }

    fn shape(&mut self, rank: usize) -> Vec<usize> {
        (0..rank).map(|_| *[0, 1, 1, 2, 2, 2, 3, 4, 4].choose(&mut self.rng).unwrap()).collect()
    }

    fn numbers(&mut self, shape: &[usize], low: i64, high: i64) -> Tensor {
        Tensor::new(shape, (0..shape.iter().product()).map(|_| self.number(low, high)).collect()).unwrap()
    }

    fn call(&mut self, name: &str) -> (Operator, Vec<Tensor>, usize) {
        let (rank, other_rank, count) =
            (self.rng.random_range(0..5), self.rng.random_range(0..3), self.rng.random_range(1..3));
        let (shape, other, same_rank) = (self.shape(rank), self.shape(other_rank), self.shape(rank));
        let mut perm: Vec<usize> = (0..rank).collect();
        perm.shuffle(&mut self.rng);
        let mut op = Operator::new(name).with("axis", self.number(-3, 2)).with("perm", &perm[..]);
        let mut outputs = 1;
        let operands = match name {
            "ConstantOfShape" => return (op, vec![self.numbers(&[rank], 0, 3)], 1),
            "Range" => return (op, (0..3).map(|_| self.numbers(&[], -4, 6)).collect(), 1),
            "CenterCropPad" | "Tile" => vec![self.numbers(&[rank], 0, 3)],
            "Compress" => vec![self.numbers(&[count], 0, 1)],
            "Concat" | "TensorScatter" => vec![counting(&same_rank)],
            "Expand" => vec![self.numbers(&[other_rank], 0, 3)],
            "Gather" | "GatherND" => vec![self.numbers(&other, -2, 1)],
            "GatherElements" => vec![self.numbers(&same_rank, -1, 1)],
            "ScatterElements" => vec![self.numbers(&same_rank, -1, 1), counting(&same_rank)],
            "ScatterND" => vec![self.numbers(&[count], -1, 1), counting(shape.get(count..).unwrap_or_default())],
            "OneHot" => vec![self.numbers(&[], 1, 4), ints(&[5, 7])],
            "Squeeze" if count == 2 => vec![],
            "Squeeze" | "Unsqueeze" => vec![self.numbers(&[count], -2, 2)],
            "Trilu" => vec![self.numbers(&[], -2, 2)],
            "Slice" => [(-5, 5), (-5, 5), (-2, 1), (-2, 3)].map(|(low, high)| self.numbers(&[count], low, high)).into(),
            "Reshape" => {
                op = op.with("allowzero", count == 2);
                vec![self.numbers(&[other_rank + 1], -1, 4)]
            }
            "Pad" => {
                op = op.with("mode", *["constant", "reflect", "edge", "wrap"].choose(&mut self.rng).unwrap());
                vec![self.numbers(&[2 * rank], -1, 2), Tensor::scalar(-9i64)]
            }
            "ReverseSequence" => vec![self.numbers(&[count], 0, 2)],
            "Split" => {
                outputs = count + 1;
                op = op.with("num_outputs", outputs as i64);
                if self.rng.random() { vec![self.numbers(&[outputs], 0, 2)] } else { vec![] }
            }
            "TopK" => {
                outputs = 2;
                vec![self.numbers(&[1], 0, 3)]
            }
            _ => {
                outputs = if name == "Unique" { 4 } else { 1 };
                op = op.with("start", self.number(-3, 3)).with("blocksize", self.number(1, 2));
                vec![]
            }
        };
        (op, [vec![counting(&shape)], operands].concat(), outputs)
    }

    /// An expression that has this value, with the sizes of this generator.
    fn disguise(&mut self, value: i64) -> Dim {
        let which = self.rng.random_range(0..2);
        let scale = *[0, 0, 1, 1, 2, -1].choose(&mut self.rng).unwrap();
        let is_small = (-100..100).contains(&value);
        if is_small { (Dim::named(["n", "m"][which]) - self.sizes[which]) * scale + value } else { value.into() }
    }

    fn partly_known(&mut self, tensor: &Tensor, hides_only_sizes: bool) -> Fact {
        let bare = Fact::from(tensor.clone()).without_content();
        match self.rng.random_range(0..10) {
            0 => Fact::new(bare.dtype, None),
            1..4 => {
                Fact::new(bare.dtype, Some(tensor.shape().iter().map(|&size| self.disguise(size as i64)).collect()))
            }
            4..7 => tensor.clone().into(),
            _ => bare.with_elements(tensor.to_i64s().unwrap().into_iter().map(|value| {
                let dim = if hides_only_sizes && value <= 0 { value.into() } else { self.disguise(value) };
                self.rng.random_ratio(7, 8).then_some(dim)
            })),
        }
    }
}

/// Asserts that a fact describes a tensor. A fresh symbol takes the value that it first meets.
fn assert_describes(fact: &Fact, tensor: &Tensor, known: &mut FxHashMap<Symbol, i64>, context: &str) {
    assert_eq!(fact.dtype, Some(tensor.dtype()), "{context}");
    let Some(shape) = &fact.shape else { return };
    assert_eq!(shape.len(), tensor.rank(), "{context}");
    let mut claims: Vec<_> = shape.iter().cloned().zip(tensor.shape().iter().map(|&size| size as i64)).collect();
    if let Some(elements) = fact.elements() {
        claims.extend(elements.into_iter().zip(tensor.to_i64s().unwrap()).filter_map(|(dim, real)| Some((dim?, real))));
    }
    for (dim, real) in claims {
        if let Some(symbol) = dim.as_symbol() {
            known.entry(symbol.clone()).or_insert(real);
        }
        let inferred = dim.evaluate(&|symbol| known.get(symbol).copied());
        assert!(inferred.is_none_or(|inferred| inferred == real), "{dim} is not {real} in {context}");
    }
}

#[test]
fn inference_agrees_with_evaluation() {
    for (seed, name) in (0..).zip(OPERATORS) {
        let mut generator = Generator { rng: Pcg64::seed_from_u64(seed), sizes: [0; 2] };
        let mut succeeded = 0;
        for _ in 0..if matches!(name, "Slice" | "Reshape") { 12_000 } else { 1000 } {
            generator.sizes = [0; 2].map(|_| generator.rng.random_range(0..5));
            let (op, tensors, outputs) = generator.call(name);
            // For an empty tensor, inference assumes that a computed entry of a Reshape's target is a size.
            let reshapes_nothing = name == "Reshape" && tensors[0].is_empty();
            let hide = |(slot, tensor)| generator.partly_known(tensor, reshapes_nothing && slot == 1);
            let facts: Vec<Fact> = tensors.iter().enumerate().map(hide).collect();
            let inferred = infer(&op, NEWEST_OPSET, &facts, outputs);
            let Ok(results) = evaluate(&op, NEWEST_OPSET, &tensors, outputs) else { continue };
            succeeded += 1;
            let context = format!("{op:?} of {facts:?}, with n, m = {:?} and inputs {tensors:?}", generator.sizes);
            let mut known =
                ["n", "m"].map(|name| Symbol::Named(name.into())).into_iter().zip(generator.sizes).collect();
            let inferred = inferred.expect(&context);
            assert!(inferred.len().min(results.len()) >= outputs, "an output is missing in {context}");
            for (fact, tensor) in inferred.iter().zip(&results) {
                assert_describes(fact, tensor, &mut known, &context);
            }
        }
        assert!(succeeded >= 10, "only {succeeded} calls of {name} were valid");
    }
}

#[test]
fn slice_follows_its_definition() {
    let positions = || (-6..=6).chain([i64::MIN, i64::MAX - 1]);
    for (size, step) in (0..5i64).flat_map(|size| [-3, -1, 1, 2].map(|step| (size, step))) {
        for (start, end) in positions().flat_map(|start| positions().map(move |end| (start, end))) {
            let (first, stop) = [start, end].map(|at| if at < 0 { at + size } else { at }).into();
            let taken: Vec<i64> = match step > 0 {
                true => (first.clamp(0, size)..stop.clamp(0, size)).step_by(step as usize).collect(),
                false => (stop.max(-1) + 1..=first.max(0).min(size - 1)).rev().step_by(-step as usize).collect(),
            };
            let inputs = [ints(&Vec::from_iter(0..size)), ints(&[start]), ints(&[end]), ints(&[0]), ints(&[step])];
            assert_eq!(evaluate(&"Slice".into(), 13, &inputs, 1).unwrap(), [ints(&taken)], "{inputs:?}");
        }
    }
}

#[test]
fn slice_lengths_stay_symbolic() {
    let n = Dim::named("n");
    let length = |size: Dim, start: Dim, end: Dim, step: i64| {
        let vector = |element| Fact::from(ints(&[0])).without_content().with_elements([Some(element)]);
        let data = Fact::new(Some(DType::F32), Some([size].into_iter().collect()));
        let inputs = [data, vector(start), vector(end), vector(Dim::ZERO), vector(step.into())];
        infer(&"Slice".into(), 13, &inputs, 1).unwrap()[0].to_string()
    };
    assert_eq!(length(512.into(), Dim::ZERO, n.clone(), 1), "float[min(512, n)]");
    assert_eq!(length(n.clone(), (-1).into(), i64::MIN.into(), -1), "float[n]");
    assert_eq!(length(n.clone(), (-3).into(), i64::MAX.into(), 1), "float[min(3, n)]");
    assert_eq!(length(&n * 2 - 1, &n - 1, i64::MAX.into(), 1), "float[n]");
    assert_eq!(length(n.clone(), Dim::ZERO, &n - 1, 1), "float[?0]");
}

#[test]
fn attributes_of_old_opsets_mean_what_inputs_do() {
    let data = Tensor::new(&[1, 4], vec![1f32, 2.0, 3.0, 4.0]).unwrap();
    let cases = [
        (Operator::new("Squeeze").with("axes", vec![0]), vec![ints(&[0])], 1),
        (Operator::new("Unsqueeze").with("axes", vec![3, 0]), vec![ints(&[3, 0])], 1),
        (Operator::new("Split").with("axis", 1).with("split", vec![1, 3]), vec![ints(&[1, 3])], 2),
        (Operator::new("TopK").with("k", 2), vec![ints(&[2])], 2),
        (
            Operator::new("Slice").with("starts", vec![0, 1]).with("ends", vec![1, -1]),
            vec![ints(&[0, 1]), ints(&[1, -1])],
            1,
        ),
        (
            Operator::new("Pad").with("pads", vec![0, 1, 1, -1]).with("value", 7f32),
            vec![ints(&[0, 1, 1, -1]), Tensor::scalar(7f32)],
            1,
        ),
    ];
    for (op, operands, outputs) in cases {
        let new = evaluate(&op, 18, &[vec![data.clone()], operands].concat(), outputs).unwrap();
        assert_eq!(evaluate(&op, 9, std::slice::from_ref(&data), outputs).unwrap(), new, "{op}");
    }
}

#[test]
fn elements_of_any_width_move() {
    let nibbles = |shape: &[usize], bytes: &'static [u8]| Tensor::from_bytes(DType::U4, shape, bytes.into()).unwrap();
    let transposed = evaluate(&"Transpose".into(), 21, &[nibbles(&[2, 3], &[0x21, 0x43, 0x65])], 1).unwrap();
    assert_eq!(transposed, [nibbles(&[3, 2], &[0x41, 0x52, 0x63])]);

    let strings = |texts: &[&'static str]| {
        Tensor::from_strings(&[texts.len()], texts.iter().map(|&t| t.into()).collect()).unwrap()
    };
    let padded = evaluate(&"Pad".into(), 13, &[strings(&["a", "b"]), ints(&[-1, 1])], 1).unwrap();
    assert_eq!(padded, [strings(&["b", ""])]);
}

#[test]
fn transposing_crosses_tile_edges() {
    let data = counting(&[2, 35, 70]);
    for perm in [[0, 2, 1], [2, 0, 1], [2, 1, 0], [1, 0, 2]] {
        let expected = data.to_array::<i64>().unwrap().permuted_axes(&perm[..]);
        assert_eq!(crate::ops::transpose(&data, &perm).unwrap(), Tensor::from_array(&expected), "{perm:?}");
    }
}

#[test]
fn pad_modes_crop_first() {
    for (mode, expected) in [("edge", [2, 3, 4, 4, 4]), ("reflect", [2, 3, 4, 3, 2]), ("wrap", [2, 3, 4, 2, 3])] {
        let op = Operator::new("Pad").with("mode", mode);
        assert_eq!(evaluate(&op, 19, &[counting(&[4]), ints(&[-1, 2])], 1).unwrap(), [ints(&expected)]);
    }
}

#[test]
fn scatter_combines_repeated_indices() {
    let inputs = [ints(&[1, 2]), ints(&[0, -2]), ints(&[-9, 3])];
    for (reduction, first) in [("none", 3), ("add", -5), ("mul", -27), ("min", -9), ("max", 3), ("mean", -2)] {
        let op = Operator::new("ScatterElements").with("reduction", reduction);
        assert_eq!(evaluate(&op, NEWEST_OPSET, &inputs, 1).unwrap(), [ints(&[first, 2])], "{reduction}");
    }
}

#[test]
fn codes_pack_across_bytes_and_back() {
    let (codes, words) = (Tensor::vector([1u8, 2, 3]), Tensor::vector([0x41u8, 0x0c]));
    let op = |name| Operator::new(name).with("bits", 5);
    assert_eq!(evaluate(&op("Pack"), 29, std::slice::from_ref(&codes), 1).unwrap()[0], words);
    assert_eq!(evaluate(&op("Unpack"), 29, &[words, Tensor::scalar(3i64)], 1).unwrap()[0], codes);
}

#[test]
fn a_fill_beyond_memory_is_an_error() {
    let error = evaluate(&"ConstantOfShape".into(), 13, &[ints(&[1 << 30, 1 << 30])], 1).unwrap_err();
    assert!(error.to_string().contains("do not fit in memory"), "{error}");
}
