//! Operators that are fused already, as in a model that some optimizer has seen before.

use super::linear::factor;
use super::prelude::*;
use super::transposes::{swap_last, transposed_to};
use crate::generate::spell::Window;

pub const MOTIFS: &[Motif] = &[
    matmul,
    gemm,
    conv,
    gelu,
    skip_norm,
    multi_head,
    group_query,
    group_query,
    attention,
    attention,
    rotary_embedding,
];

fn matmul(g: &Graph) -> Option<Value> {
    let (batch, [rows, depth, columns]) = (g.shape(0..=2), [(); 3].map(|()| g.extent()));
    let [trans_a, trans_b] = [g.coin(), g.coin()];
    let operand = |is_transposed: bool, first: Size, second: Size| {
        let shape = [&batch[..], &if is_transposed { [second, first] } else { [first, second] }].concat();
        if g.coin() { transposed_to(g, F32, &shape, &swap_last(shape.len())) } else { g.shaped(F32, &shape) }
    };
    let node = g.op("com.microsoft.FusedMatMul", &[operand(trans_a, rows, depth), operand(trans_b, depth, columns)]);
    let node = node.flag("transA", trans_a).flag("transB", trans_b).with_if(g.coin(), "alpha", factor(g));
    let product = node.gives(&[&batch[..], &[rows, columns]].concat());
    Some(if g.coin() { g.times(product, factor(g)) } else { product })
}

fn gemm(g: &Graph) -> Option<Value> {
    let (x, width) = (g.filled_data(F32, 2..=2), g.range(1..=4));
    let inputs = [x, g.weights(F32, &sizes![x.last(), width]), g.optional(60, || g.weights(F32, &sizes![width]))];
    let activation = g.pick(&["Relu", "Tanh", "LeakyRelu"]);
    let node = g.op("com.microsoft.FusedGemm", &inputs).with("activation", activation);
    Some(node.with_if(activation == "LeakyRelu", "activation_alpha", 0.2).gives(&sizes![x.shape[0], width]))
}

fn conv(g: &Graph) -> Option<Value> {
    let (x, window, outputs) = (g.image(F32, 2), Window::random(g, 2), g.pick(&[2, 8, 16]));
    let shape = window.output(x, outputs.into());
    let weights = g.weights(F32, &[&sizes![outputs, x.shape[1]][..], &of_lengths(&window.kernel)].concat());
    let (bias, residual) =
        (g.optional(60, || g.weights(F32, &sizes![outputs])), g.optional(40, || g.shaped(F32, &shape)));
    let node = window.describe(g.op("com.microsoft.FusedConv", &[x, weights, bias, residual]), 1);
    let y = match g.range(0..=2) {
        0 => node.with("activation", g.pick(&["Relu", "Sigmoid"])),
        1 => node.with("activation", g.pick(&["Clip", "HardSigmoid"])).with("activation_params", [0.25, 0.5]),
        _ => node,
    };
    let y = y.gives(&shape);
    Some(if g.coin() { g.activation(y) } else { super::linear::scaled_or_shifted(g, y, 1) })
}

fn gelu(g: &Graph) -> Option<Value> {
    let x = g.filled_data(F32, 1..=4);
    let bias = || g.weights(F32, &[x.last()]);
    let x = if g.coin() { g.commuted("Add", x, bias()) } else { x };
    let node = match g.range(0..=3) {
        0 => g.op("com.microsoft.Gelu", &[x]),
        1 => g.op("com.microsoft.FastGelu", &[x, g.optional(50, bias)]),
        2 => g.op("com.microsoft.BiasGelu", &[x, bias()]),
        _ => g.op("com.microsoft.QuickGelu", &[x]).with_if(g.coin(), "alpha", 1.0),
    };
    Some(node.alike())
}

fn skip_norm(g: &Graph) -> Option<Value> {
    let x = g.filled_data(F32, 3..=3);
    g.require(x.last().least() > 2);
    let parameter = || g.weights(F32, &[x.last()]);
    let inputs = [x, g.shaped(F32, &x.shape), parameter(), g.optional(70, parameter), g.optional(40, parameter)];
    Some(g.op("com.microsoft.SkipLayerNormalization", &inputs).with("epsilon", g.epsilon()).alike())
}

fn multi_head(g: &Graph) -> Option<Value> {
    let (x, heads) = (g.filled_data(F32, 3..=3), g.range(1..=2));
    let [q, k, v] = [(); 3].map(|()| g.dense(x, 2 * heads));
    let mask = g.optional(30, || g.shaped(F32, &sizes![x.shape[0], heads, x.shape[1], x.shape[1]]));
    let inputs = [q, k, v, g.optional(25, || g.weights(F32, &sizes![6 * heads])), Value::ABSENT, mask];
    let node = g.op("com.microsoft.MultiHeadAttention", &inputs).with("num_heads", heads);
    Some(node.flag("unidirectional", g.percent(30)).with_if(g.coin(), "scale", 0.3).alike())
}

/// A first prompt, or new tokens after a past. Each row of the batch may have its own length.
fn group_query(g: &Graph) -> Option<Value> {
    let (batch, shared, size, has_past) = (g.extent(), g.range(1..=2), g.pick(&[8, 16]), g.coin());
    let new = if has_past && batch != Size::ONE { 1 } else { g.range(1..=4) };
    let (heads, past, turns) = (shared * g.range(1..=3), if has_past { g.range(1..=20) } else { 0 }, g.percent(40));
    let rows = |heads: i64| g.shaped(F32, &sizes![batch, new, heads * size]);
    let [query, key, value] = match g.percent(30) {
        true => [rows(heads + 2 * shared), Value::ABSENT, Value::ABSENT],
        false => [heads, shared, shared].map(rows),
    };
    let cache = || if has_past { g.shaped(F32, &sizes![batch, shared, past, size]) } else { Value::ABSENT };
    let last_keys = g.drawn(I32, &[batch], || (new - 1 + g.range(past.min(1)..=past)) as f64);
    let table = || if turns { g.weights(F32, &sizes![past + new, size / 2]) } else { Value::ABSENT };
    g.require(!turns || size == 16);
    let total = g.scalar(I32, (past + new) as f64);
    let inputs = [query, key, value, cache(), cache(), last_keys, total, table(), table()];
    let node = g.op("com.microsoft.GroupQueryAttention", &inputs).with("num_heads", heads).with("kv_num_heads", shared);
    let node = node.flag("do_rotary", turns).flag("rotary_interleaved", turns && g.coin());
    let node = node.with_if(g.percent(25), "local_window_size", g.range(1..=4)).with_if(g.coin(), "scale", 0.3);
    let present = sizes![batch, shared, past + new, size];
    let types = [(F32, &sizes![batch, new, heads * size][..]), (F32, &present), (F32, &present)];
    Some(node.with_if(g.percent(15), "softcap", 2.0).outputs(&types)[0])
}

fn attention(g: &Graph) -> Option<Value> {
    let ([batch, queries, keys], shared) = ([(); 3].map(|()| g.extent()), g.range(1..=2));
    let (heads, is_split, is_causal) = (shared * g.range(1..=2), g.coin(), g.percent(30));
    let keys = if is_causal { queries } else { keys };
    let operand = |heads: i64, length: Size| {
        g.shaped(g.float, &if is_split { sizes![batch, heads, length, 2] } else { sizes![batch, length, heads * 2] })
    };
    let mask = g.optional(50, || g.shaped(g.float, &g.pick(&[sizes![queries, keys], sizes![batch, 1, queries, keys]])));
    let node = g.op("Attention", &[operand(heads, queries), operand(shared, keys), operand(shared, keys), mask]);
    let node = node.with_if(!is_split, "q_num_heads", heads).with_if(!is_split, "kv_num_heads", shared);
    Some(
        node.flag("is_causal", is_causal)
            .with_if(g.coin(), "scale", 0.3)
            .with_if(g.percent(20), "softcap", 2.0)
            .alike(),
    )
}

fn rotary_embedding(g: &Graph) -> Option<Value> {
    let ([batch, length], heads, turned) = ([g.extent(), g.extent()], g.range(1..=2), g.pick(&[2, 4]));
    let x = g.shaped(g.float, &g.pick(&[sizes![batch, heads, length, 4], sizes![batch, length, heads * 4]]));
    let positions = g.optional(50, || g.drawn(I64, &[batch, length], || g.range(0..=7).into()));
    let table = if positions == Value::ABSENT { sizes![batch, length, turned / 2] } else { sizes![8, turned / 2] };
    let node = g.op("RotaryEmbedding", &[x, g.weights(x.dtype, &table), g.weights(x.dtype, &table), positions]);
    let node = node.with_if(x.rank() == 3, "num_heads", heads).with_if(turned < 4, "rotary_embedding_dim", turned);
    Some(node.flag("interleaved", g.coin()).alike())
}
