use std::sync::Arc;

use proptest::prelude::*;

use super::{is_close, random};
use crate::{Attention, Head, Isa, Matrix, ThreadPool, Workspace};

fn naive(attention: &Attention, head: &Head, query: usize) -> Vec<f64> {
    let ([keys, width], depth) = (head.value.shape(), head.query.columns);
    let weight = |key: usize| {
        let dot: f64 = (0..depth).map(|at| f64::from(head.query.get(query, at) * head.key.get(key, at))).sum();
        let masks: f32 = head.masks.iter().flatten().map(|mask| mask.get(query, key)).sum();
        (dot * f64::from(attention.scale) + f64::from(masks)).exp()
    };
    let weights: Vec<f64> = (0..attention.causal.map_or(keys, |past| keys.min(query + past + 1))).map(weight).collect();
    let mix = |column| weights.iter().zip(0..).map(|(w, key)| w * f64::from(head.value.get(key, column))).sum::<f64>();
    (0..width).map(|column| mix(column) / weights.iter().sum::<f64>()).collect()
}

fn check(
    [queries, keys, depth, width]: [usize; 4],
    transposed: [bool; 4],
    masked: [bool; 2],
    causal: Option<usize>,
    seed: u64,
) {
    const HEADS: usize = 3;
    let values = random(HEADS + 2 + (queries.max(keys) + 3) * (keys.max(depth).max(width) + 3), seed);
    let head = |_, number: usize| {
        let matrix = |operand: usize, rows, columns| match transposed[operand] {
            true => Matrix::new(&values[number + operand..], columns, rows).transposed(),
            false => Matrix::strided(&values[number + operand..], [rows, columns], [columns + operand, 1]),
        };
        let masks = [matrix(3, queries, keys), Matrix::strided(&values, [queries, keys], [0, 1])];
        let masks = [0, 1].map(|index| masked[index].then_some(masks[index]));
        Head { query: matrix(0, queries, depth), key: matrix(1, keys, depth), value: matrix(2, keys, width), masks }
    };
    let attention = Attention { batch: 1, heads: HEADS, scale: 0.7, causal, blind_queries_get_zeros: false };
    let want: Vec<_> =
        (0..queries * HEADS).flat_map(|row| naive(&attention, &head(0, row % HEADS), row / HEADS)).collect();
    let pool = Arc::new(ThreadPool::new(2));
    for isa in Isa::available() {
        let mut y = vec![f32::NAN; want.len()];
        attention.run(head, &mut y, &mut Workspace::new().with_isa(isa).with_pool(Arc::clone(&pool)));
        assert!(y.iter().zip(&want).all(|(&got, &want)| is_close(got, want, 1e-5)), "{isa}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn heads_of_any_size_and_layout(
        queries in prop_oneof![1..5usize, 5..70usize],
        keys in 1..120usize,
        [depth, width] in [1..20usize, 1..20usize],
        transposed: [bool; 4],
        masked: [bool; 2],
        causal in prop::option::of(0..100usize),
        seed: u64,
    ) {
        check([queries, keys, depth, width], transposed, masked, causal, seed);
    }
}

mod small {
    #[test]
    fn lone_queries_and_panels() {
        super::check([1, 5, 5, 5], [false; 4], [true, false], None, 1);
        super::check([5, 2, 2, 2], [false, true, false, false], [true; 2], Some(0), 2);
    }
}
