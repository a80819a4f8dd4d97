//! The blocks of a transformer: attention, rotary positions, embeddings and residual normalizations.

use super::prelude::*;
use super::recognize::normalized;
use super::transposes::swap_last;
use crate::generate::size::Shape;
use crate::generate::sources::filled;
use crate::generate::spell::Cut;

pub const MOTIFS: &[Motif] =
    &[attention, attention, attention, attention, hidden_garbage, rotation, embeddings, residual_norm];

const SWAP_HEADS: [usize; 4] = [0, 2, 1, 3];

/// `[batch, length, width]`.
fn tokens(g: &Graph) -> Value {
    let fits = |x: &Value| x.rank() == 3 && x.is_filled() && x.last().fixed() > Some(2);
    g.data_or(g.float, &sizes![g.extent(), g.extent(), g.pick(&[3, 4, 8])], fits)
}

/// As [`tokens`], but now and then with none in one run: since the caller passes none, or the data selects none.
fn tokens_or_none(g: &Graph) -> Value {
    let (none, shape) = (g.pick(&[Size([0, 2]), Size([2, 0])]), sizes![g.extent(), g.extent(), g.pick(&[3, 4, 8])]);
    let axis = g.pick(&[0, 0, 1]);
    match g.range(0..=11) {
        0 => g.input(g.float, &Shape::new(&shape).with(axis, none)),
        1 => {
            let all = g.input(g.float, &Shape::new(&shape).with(axis, 3));
            let found = g.fed(none.0.map(|count| filled(Bool, &sizes![3], 0, |row| f64::from((row as i64) < count))));
            g.op("Compress", &[all, found]).with("axis", axis).gives(&all.shape.with(axis, none))
        }
        _ => tokens(g),
    }
}

fn split_heads(g: &Graph, rows: Value, heads: i64) -> Value {
    let ([batch, length], size) = ([rows.shape[0], rows.shape[1]], rows.last().least() / heads);
    match g.percent(3) {
        true => g.reshape(rows, &sizes![batch, heads, length, size]),
        false => g.transpose(g.reshape(rows, &sizes![batch, length, heads, size]), &SWAP_HEADS),
    }
}

/// The rows of the query, the key and the value: packed in one projection, projected apart, or given.
fn projections(g: &Graph, x: Value, widths: [i64; 3]) -> Vec<Value> {
    let keys = g.mostly(g.extent(), &[Size([0, 2])]);
    let memory = if g.percent(20) { g.input(x.dtype, &sizes![g.mostly(x.shape[0], &[Size::ONE]), keys, 3]) } else { x };
    match g.range(0..=5) {
        0 => g.split(g.dense(x, widths.iter().sum()), 2, &widths),
        1 => {
            let (packed, starts) = (g.dense(x, widths.iter().sum()), [0, widths[0], widths[0] + widths[1]]);
            starts
                .iter()
                .zip(widths)
                .map(|(&start, width)| g.slice(packed, &[Cut::new(2, start, start + width)]))
                .collect()
        }
        2 => [x, memory, memory]
            .iter()
            .zip(widths)
            .map(|(like, width)| g.input(x.dtype, &like.shape.with(2, width)))
            .collect(),
        _ => [x, memory, memory].into_iter().zip(widths).map(|(source, width)| g.dense(source, width)).collect(),
    }
}

/// Gives each head of keys or values to `groups` query heads: to neighbours, or now and then in turns.
fn repeated(g: &Graph, x: Value, groups: i64) -> Value {
    let axis = g.mostly(2, &[1]);
    let single = g.unsqueeze(x, &[axis]);
    g.reshape(g.expand(single, &single.shape.with(axis, groups)), &x.shape.with(1, x.shape[1] * groups))
}

/// Applies one of the masks that models use. Each query keeps its first key, or its weights would be NaN.
fn masked(g: &Graph, scores: Value) -> Value {
    let (dtype, keys) = (scores.dtype, scores.last());
    let lowest = if dtype == F16 { -60000.0 } else { g.pick(&[f32::MIN.into(), -1e30, -10000.0, f64::NEG_INFINITY]) };
    let flags = |dtype, shape: &[Size], first: bool| {
        let flag = |run: usize, index: usize| if index as i64 % keys.0[run] == 0 { first } else { g.coin() };
        g.fed([0, 1].map(|run| filled(dtype, shape, run, |index| flag(run, index).into())))
    };
    let per_key = |dtype, first| {
        let flat = flags(dtype, &[scores.shape[0], keys], first);
        g.unsqueeze(flat, &(1..scores.rank() - 1).collect::<Vec<_>>())
    };
    match g.range(0..=7) {
        0 => g.commuted("Add", scores, g.shaped(dtype, &g.partner_shape(&scores.shape))),
        5 => g.binary("Sub", scores, g.shaped(dtype, &g.partner_shape(&scores.shape))),
        6 => {
            let ones = g.expand(g.scalar(dtype, g.mostly(1.0, &[0.5])), &g.partner_shape(&scores.shape));
            g.commuted("Add", scores, g.times(g.binary("Sub", g.scalar(dtype, 1.0), ones), -2.0))
        }
        7 => g.times(g.commuted("Add", scores, g.shaped(dtype, &scores.shape)), g.pick(&[0.5, -2.0])),
        1 => {
            let visible = g.cast(per_key(g.pick(&[Bool, Bool, I64]), true), dtype);
            let penalty = g.binary(
                "Mul",
                g.binary("Sub", g.scalar(dtype, 1.0), visible),
                g.scalar(dtype, lowest.max(f32::MIN.into())),
            );
            g.commuted("Add", scores, penalty)
        }
        2 => g.elementwise("Where", &[per_key(Bool, false), g.scalar(dtype, lowest), scores]),
        3 => g.elementwise(
            "Where",
            &[
                flags(Bool, &scores.shape[scores.rank() - 2..], true),
                scores,
                g.scalar(dtype, g.mostly(lowest, &[-2.0])),
            ],
        ),
        _ => g.commuted(
            "Add",
            scores,
            g.elementwise("Where", &[per_key(Bool, true), g.scalar(dtype, 0.0), g.scalar(dtype, lowest)]),
        ),
    }
}

/// The product of two stacks of matrices, with `b` transposed or not. Now and then it is an Einsum.
fn product(g: &Graph, a: Value, b: Value, transposes: bool) -> Value {
    let (rank, stacks) = (a.rank(), a.rank() - 2);
    if g.opset < 12 || b.rank() != rank || a.shape[..stacks] != b.shape[..stacks] || g.percent(85) {
        return g.matmul(a, if transposes { g.transpose(b, &swap_last(b.rank())) } else { b });
    }
    let (equation, columns) =
        if transposes { ("...ik,...jk->...ij", stacks) } else { ("...ik,...kj->...ij", rank - 1) };
    g.op("Einsum", &[a, b]).with("equation", equation).gives(&a.shape.with(rank - 1, b.shape[columns]))
}

/// The Softmax of the scores. Now and then some queries have no keys, and get zeros in place of NaN.
fn weights(g: &Graph, scores: Value) -> Value {
    let softmax = |scores: Value| g.softmax("Softmax", scores, scores.rank() - g.mostly(1, &[2]));
    if g.opset < 9 || g.percent(80) {
        return softmax(scores);
    }
    g.hidden(|| {
        let queries = sizes![scores.shape[scores.rank() - 2], 1];
        let bias = g.input_of(scores.dtype, &queries, || g.pick(&[0.0, f64::NEG_INFINITY]));
        let raw = softmax(g.add(scores, bias));
        let is_nan = g.op("IsNaN", &[raw]).typed(Bool, &raw.shape);
        g.elementwise("Where", &[is_nan, g.scalar(raw.dtype, g.mostly(0.0, &[0.5])), raw])
    })
}

fn attention(g: &Graph) -> Option<Value> {
    let x = tokens_or_none(g);
    let (shared, groups, size) = (g.range(1..=2), g.pick(&[1, 1, 1, 2]), g.pick(&[2, 4]));
    let (heads, value_size) = (shared * groups, if g.percent(15) { 3 } else { size });
    let rows = projections(g, x, [heads * size, shared * size, shared * value_size]);
    let [mut q, mut k, mut v] =
        [(0, heads), (1, shared), (2, shared)].map(|(part, heads)| split_heads(g, rows[part], heads));
    if g.percent(15) {
        (q, k) = (rotated(g, q), rotated(g, k));
    }
    if g.percent(25) {
        let past = g.pick(&[Size([0, 2]), Size([1, 3]), Size([2, 2])]);
        let order = g.mostly([0, 1], &[[1, 0]]);
        [k, v] = [k, v].map(|new| {
            g.concat(&order.map(|part| if part == 0 { g.input(x.dtype, &new.shape.with(2, past)) } else { new }), 2)
        });
    }
    if groups > 1 && (shared > 1 || g.coin()) {
        [k, v] = [k, v].map(|x| repeated(g, x, groups));
    }
    let folds_heads = g.percent(15);
    if folds_heads {
        [q, k, v] = [q, k, v].map(|x| g.reshape(x, &[x.shape[0] * x.shape[1], x.shape[2], x.shape[3]]));
    }
    let (scale, place) = (g.mostly((size as f64).sqrt().recip(), &[-0.5, 2.0]), g.range(0..=5));
    let scaled = |x: Value, here: &[i32]| if here.contains(&place) { g.times(x, scale) } else { x };
    let (q, k) = (scaled(q, &[0, 1]), scaled(k, &[1]));
    let scores = scaled(product(g, q, k, true), &[2, 3, 4]);
    (scores.rank() == q.rank()).then_some(())?;
    let scores = g.hidden(|| (0..g.pick(&[0, 1, 1, 1, 2])).fold(scores, |scores, _| masked(g, scores)));
    let mixed = product(g, weights(g, scores), v, false);
    let [batch, length] = [x.shape[0], x.shape[1]];
    let mixed = if folds_heads { g.reshape(mixed, &sizes![batch, heads, length, value_size]) } else { mixed };
    Some(if g.percent(90) {
        g.reshape(g.transpose(mixed, &SWAP_HEADS), &sizes![batch, length, heads * value_size])
    } else {
        mixed
    })
}

/// Attention whose last key is no number, and is hidden by a Where.
fn hidden_garbage(g: &Graph) -> Option<Value> {
    let (keys, garbage) = (g.extent() + 1, g.pick(&[f64::NAN, f64::INFINITY, 3e38]));
    let is_last = |run: usize, key: usize| key as i64 % keys.0[run] == keys.0[run] - 1;
    let element = |run, index: usize| if is_last(run, index / 4) { garbage } else { g.range(-2.0..=2.0) };
    let k = g.fed([0, 1].map(|run| filled(g.float, &sizes![1, keys, 4], run, |index| element(run, index))));
    let hides = g.fed([0, 1].map(|run| filled(Bool, &sizes![1, 1, 1, keys], run, |key| is_last(run, key).into())));
    let [q, v] = [g.extent(), keys].map(|length| g.input(g.float, &sizes![1, length, 4]));
    let mixed = g.hidden(|| {
        let [q, k, v] = [q, k, v].map(|rows| split_heads(g, rows, 2));
        let scores = g.times(g.matmul(q, g.transpose(k, &swap_last(4))), 0.5);
        let lowest = g.scalar(g.float, g.pick(&[f64::NEG_INFINITY, -10000.0]));
        let masked = g.elementwise("Where", &[hides, lowest, scores]);
        g.transpose(g.matmul(g.softmax("Softmax", masked, 3), v), &SWAP_HEADS)
    });
    Some(g.reshape(mixed, &q.shape))
}

/// `x`, which is split into heads, turned by the angles of its positions.
fn rotated(g: &Graph, x: Value) -> Value {
    let half = x.last().least() / 2;
    let leading =
        g.pick(&[sizes![], sizes![1, 1], sizes![x.shape[0], 1], sizes![x.shape[0], 1], sizes![1, x.shape[1]]]);
    let angles = g.fresh(x.dtype, &[leading, sizes![x.shape[2], half]].concat());
    let doubled =
        g.concat(&[angles, if g.miss() { g.fresh(x.dtype, &angles.shape) } else { angles }], angles.rank() - 1);
    let halves = match g.coin() {
        true => g.split(x, 3, &[half, half]),
        false => vec![g.slice(x, &[Cut::new(3, 0, half)]), g.slice(x, &[Cut::new(3, half, i64::MAX)])],
    };
    let [first, second] = g.mostly([halves[0], halves[1]], &[[halves[1], halves[0]]]);
    let swapped = g.concat(
        &[if g.percent(80) { g.unary("Neg", second) } else { g.binary("Mul", second, g.scalar(x.dtype, -1.0)) }, first],
        3,
    );
    g.commuted(
        g.mostly("Add", &["Sub"]),
        g.commuted("Mul", x, g.unary("Cos", doubled)),
        g.commuted("Mul", swapped, g.unary("Sin", doubled)),
    )
}

fn rotation(g: &Graph) -> Option<Value> {
    let (heads, size) = (g.range(1..=2), g.pick(&[2, 4]));
    let x = match g.coin() {
        true => split_heads(g, g.dense(tokens_or_none(g), heads * size), heads),
        false => g.input(g.float, &sizes![g.extent(), heads, g.extent(), size]),
    };
    Some(rotated(g, x))
}

fn layer_norm(g: &Graph, x: Value) -> Value {
    let axis = x.rank() - g.mostly(1, &[2]);
    if g.opset >= 17 && g.percent(80) { g.layer_norm(x, axis) } else { normalized(g, x, &[axis], true) }
}

fn embeddings(g: &Graph) -> Option<Value> {
    const ROWS: i64 = 8;
    let (grid, width) = ([g.extent(), g.extent()], g.pick(&[3, 4, 8]));
    // Gather counts a negative id from the end.
    let least = if g.opset >= 11 { g.mostly(0, &[-ROWS]) } else { 0 };
    let look_up = |ids| g.gather(g.weights(g.float, &sizes![ROWS, width]), 0, ids);
    let ids = |shape: &[Size]| g.input_of(g.pick(&[I64, I32]), shape, || g.range(least..=ROWS - 1) as f64);
    let words = ids(&grid);
    let start = g.mostly(0, &[1]);
    let positions = g.hidden(|| match (g.range(0..=3), grid[1].fixed()) {
        (0, Some(length)) => g.unsqueeze(g.ints(&(start..start + length).collect::<Vec<_>>()), &[0]),
        (1, _) if g.opset >= 10 => {
            let all = g.unsqueeze(g.ints(&(start..ROWS).collect::<Vec<_>>()), &[0]);
            g.op("Slice", &[all, g.ints(&[0]), g.length(words, 1), g.ints(&[1])]).gives(&sizes![1, grid[1]])
        }
        (2, _) => g
            .op("Range", &[g.scalar(I64, 0.0), g.squeeze(g.length(words, 1), &[0]), g.scalar(I64, 1.0)])
            .gives(&grid[1..]),
        _ => ids(&g.mostly(grid, &[[Size::ONE, grid[1]]])),
    });
    let lookups = [look_up(words), look_up(positions)].into_iter().chain(g.coin().then(|| look_up(ids(&grid))));
    Some(layer_norm(g, g.shuffled(lookups).into_iter().reduce(|sum, rows| g.commuted("Add", sum, rows))?))
}

fn residual_norm(g: &Graph) -> Option<Value> {
    let x = if g.percent(30) { g.input(g.float, &sizes![g.extent(), g.extent(), 20]) } else { tokens_or_none(g) };
    let skip = g.shaped(x.dtype, &g.mostly(x.shape.to_vec(), &[g.partner_shape(&x.shape)]));
    let biased = if g.coin() { g.commuted("Add", x, g.weights(x.dtype, &[x.last()])) } else { x };
    Some(layer_norm(g, g.commuted("Add", biased, skip)))
}
