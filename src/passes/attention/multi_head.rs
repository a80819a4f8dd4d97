//! ```text
//! Q, K, V = heads of q, k, v;  K = Concat(past_k, K);  V = Concat(past_v, V)
//! y = joined heads of Softmax(s·Q·Kᵀ + mask)·V
//!   =>   y, K, V = com.microsoft.MultiHeadAttention<num_heads, scale = s>(q, k, v, , , mask, past_k, past_v)
//! ```
//!
//! The mask and the cache are optional. The scale may stand on the query, the key or the scores, and the heads may
//! be split in any way that [`layout`](super::layout) can follow. The mask is passed on as the numbers that the
//! model adds, so every mask keeps its meaning.
//!
//! Where a group of query heads shares one head of keys and values, the group's queries are lined up as one longer
//! sequence. Queries do not affect each other, so that changes nothing, and the cache is no longer copied for each
//! head. `GroupQueryAttention` would not do: it refuses a batch of several new tokens after a past.
//!
//! Softmax must run over the keys alone, and nothing else may read the scores or the weights. The three operands
//! must provably have one batch size, which the mask cannot enlarge.

use super::bias_mask::BiasMask;
use super::key_mask::KeyMask;
use super::layout::{Layout, moves_data};
use super::operand::{Form, Heads, Source, Trace, rows_of};
use super::scores::{Scores, unchanged_from};
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::{Builder, Concat, Dims, Softmax};
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Patch, Rule, Value, decline, matching, require};

pub const PASS: Pass = Pass::rounding(
    "attention",
    "Fuses scaled dot-product attention, with its mask and cache, into MultiHeadAttention",
    &[Rule::on(&["MatMul"], fuse)],
)
.for_onnx_runtime();

/// Attention from its scores to `mix`, the product with the values.
pub(super) struct Core<'a> {
    pub mix: Node<'a>,
    pub scores: Scores<'a>,
    /// Of the query, the key and the value.
    traces: [Trace<'a>; 3],
}

/// Where the fused operator reads its operands.
pub(super) struct Operands<'a> {
    /// The query, and the new keys and values.
    pub sources: [Source<'a>; 3],
    /// The Concats that append the new keys and values to the past ones.
    pub cache: Option<[Node<'a>; 2]>,
    /// The number of keys, with the past ones.
    pub keys: Dim,
    pub scale: f32,
}

fn fuse(mix: Node) -> Answer {
    Core::of(mix, "MultiHeadAttention")?.try_each_reading(Core::replace)
}

impl<'a> Core<'a> {
    /// Matches attention that is to become `operator`.
    pub fn of(mix: Node<'a>, operator: &str) -> Match<Core<'a>> {
        let [weights, value] = mix.operands()?;
        let steps = std::iter::successors(Some(weights), |&value| unchanged_from(value)).take(4);
        let mut nodes: Vec<Node> = steps.map(Value::producer).collect::<Option<_>>().or_miss()?;
        let softmax = *nodes.last().filter(|node| node.is("Softmax")).or_miss()?;
        let mut scores = Scores::of(softmax.input(0)?)?;
        scores.nodes.append(&mut nodes);
        let (query, key) = (scores.query, scores.key);
        // With weights for keys or values, this is some other layer that has a Softmax.
        matching!([query, key, value].iter().all(|operand| operand.fact().rank().is_none_or(|rank| rank > 2)));

        let (axes, rank) = (Softmax::of(&softmax.call()?)?.axes, softmax.output()?.rank()?);
        require!(axes == (rank - 1..rank), "{softmax} is not over the keys alone");
        check_float_kernel(operator, query)?;
        require!(value.dtype()? == query.dtype()?, "{query} and {value} differ in type");
        let rank = query.rank()?;
        for operand in [key, value, weights] {
            require!(rank <= 4 && operand.rank()? == rank, "{query} and {operand} must both have 3 axes, or 4");
        }

        let heads = ..rank - 2;
        require!(
            weights.shape()?[heads] == query.shape()?[heads],
            "{weights} may not have the batch and heads of {query}"
        );

        Ok(Core { mix, scores, traces: [query, key, value].map(Trace::of) })
    }

    /// The first patch that `replace` finds, given a number of heads and whether they may share keys and values.
    pub fn try_each_reading(&self, replace: impl Fn(&Core<'a>, &Dim, bool) -> Answer) -> Answer {
        let mut miss = Miss::NoMatch;
        for heads in self.head_counts()? {
            for may_group in [true, false] {
                match replace(self, &heads, may_group) {
                    Ok(patch) => return Ok(patch),
                    Err(reason) => miss = miss.or(reason),
                }
            }
        }
        Err(miss)
    }

    /// The numbers of heads to try. With three axes, the heads are folded into the batch, or there is just one.
    fn head_counts(&self) -> Match<Vec<Dim>> {
        let query = self.scores.query.shape()?;
        if query.len() == 4 {
            return Ok(vec![query[1].clone()]);
        }
        let shapes = self.traces[0].values.iter().filter_map(|value| value.fact().shape.as_ref());
        let mut unfolded = shapes.filter(|shape| shape.len() == 4 && shape[2..] == query[1..]);
        Ok(unfolded.next().map(|shape| shape[1].clone()).into_iter().chain([Dim::ONE]).collect())
    }

    /// The sizes of the query (0), the key (1) or the value (2).
    fn heads(&self, part: usize, count: &Dim) -> Match<Heads> {
        let operand = self.traces[part].values[0];
        let mut shape: Dims = operand.shape()?.iter().cloned().collect();
        if shape.len() == 3 {
            shape[0] = shape[0].exact_div(count).or_miss()?;
            shape.insert(1, count.clone());
        }
        if part == 1 && self.scores.key_is_transposed {
            shape.swap(2, 3);
        }
        Heads::of(&shape)
            .ok_or_else(|| decline!("the heads of {operand}, a {}, have no fixed number and size", operand.fact()))
    }

    pub fn operands(&self, count: &Dim, may_group: bool) -> Match<Operands<'a>> {
        let heads = [self.heads(0, count)?, self.heads(1, count)?, self.heads(2, count)?];
        let [q, k, v] = &heads;
        require!(
            k.batch == q.batch && v.batch == q.batch,
            "the batch sizes {}, {} and {} may differ",
            q.batch,
            k.batch,
            v.batch
        );
        require!([k, v].iter().all(|own| own.count == q.count || own.count == 1), "the numbers of heads differ");
        require!(k.length == v.length || self.scores.masks.is_empty(), "there may be more values than keys");
        let source = |part: usize| {
            let sources = self.traces[part].sources(&heads[part], part == 1 && self.scores.key_is_transposed);
            let serves = |source: &Source| {
                (source.heads.count == heads[part].count || (may_group && part > 0))
                    && (part < 2 || source.scale == 1.0)
            };
            sources.into_iter().find(serves).or_miss()
        };
        let mut sources = [source(0)?, source(1)?, source(2)?];
        let shared = sources[1].heads.count;
        require!(shared == sources[2].heads.count, "keys and values are grouped differently");
        let scale = (self.scores.scale * sources[0].scale * sources[1].scale) as f32;
        require!(scale.is_normal(), "the scale is {scale}");

        let mut cache = None;
        if let Some(((keys, new_keys), (values, new_values))) = appended(&sources[1]).zip(appended(&sources[2]))
            && keys != values
            && new_keys.heads.length == new_values.heads.length
        {
            (sources[1], sources[2], cache) = (new_keys, new_values, Some([keys, values]));
        }
        Ok(Operands { sources, cache, keys: k.length.clone(), scale })
    }

    fn replace(&self, count: &Dim, may_group: bool) -> Answer {
        let operands = self.operands(count, may_group)?;
        let [q, k, v] = &operands.sources;
        let same_size = k.heads.size == v.heads.size;
        require!(same_size || operands.cache.is_none(), "the kernel's cache needs keys and values of one size");
        let (groups, result_heads) = (q.heads.count / k.heads.count, Heads { size: v.heads.size, ..q.heads.clone() });
        let mut patch = self.mix.patch();
        patch.absorb(self.scores.nodes.iter().copied());

        let keeps_heads = same_size && operands.cache.is_none() && k.form == Form::Heads && v.form == Form::Heads;
        let [query, key, value] =
            if keeps_heads { [q.as_rows(&mut patch), k.value.id, v.value.id] } else { rows_of([q, k, v], &mut patch) };
        let mut op = Operator::new("com.microsoft.MultiHeadAttention")
            .with("num_heads", k.heads.count as i64)
            .with("scale", operands.scale);
        let (mut key_mask, mut bias) = (None, None);
        if let [(mask, scores)] = self.scores.masks[..]
            && scores.shape()?.starts_with(&q.heads.shape()[..3])
            && self.mix.output()?.shape()?.get(2) == Some(&q.heads.length)
            && let Some(mask) = KeyMask::of(mask, &q.heads.batch, &operands.keys)
        {
            op = op.with("mask_filter_value", mask.penalty);
            key_mask = Some(mask.build(&mut patch));
        } else if !self.scores.masks.is_empty() {
            let key_axis = if keeps_heads { 2 } else { 1 };
            bias = Some(self.bias(&mut patch, &operands, groups, (query, 1), (key, key_axis))?);
        }

        let query = if groups > 1 { line_up_groups(&mut patch, query, &k.heads, groups) } else { query };
        let past = operands.cache.iter().flatten().map(|concat| concat.input_slots()[0]);
        let inputs = [Some(query), Some(key), Some(value), None, key_mask, bias].into_iter().chain(past);
        let outputs = patch.node_with_outputs(op, inputs, if operands.cache.is_some() { 3 } else { 1 });
        for (&concat, &present) in operands.cache.iter().flatten().zip(&outputs[1..]) {
            patch.absorb([concat]).replace(concat.output()?, present);
        }
        let rows = if groups > 1 { part_groups(&mut patch, outputs[0], &v.heads, groups) } else { outputs[0] };
        self.deliver(patch, rows, &result_heads, q)
    }

    pub fn bias(
        &self,
        builder: &mut Builder,
        operands: &Operands,
        groups: usize,
        (query, query_axis): (ValueId, i64),
        (key, key_axis): (ValueId, i64),
    ) -> Match<ValueId> {
        let [batch, heads, queries, _] = operands.sources[0].heads.shape();
        let mut bias = BiasMask::new([batch, heads, queries, operands.keys.clone()], self.scores.query.dtype()?);
        for &(mask, scores) in &self.scores.masks {
            bias.add(builder, mask, scores)?;
        }
        let past = operands.cache.and_then(|[keys, _]| keys.optional(0));
        bias.finish(builder, groups, |builder, axis| {
            if axis == 2 {
                return length(builder, query, query_axis);
            }
            let new = length(builder, key, key_axis);
            past.map_or(new, |past| {
                let old = length(builder, past.id, 2);
                builder.node("Add", [old, new])
            })
        })
    }

    /// Puts the fused result in place of the value in which the model joins the heads, or else splits it again.
    pub fn deliver(&self, mut patch: Patch, rows: ValueId, heads: &Heads, query: &Source) -> Answer {
        let (mut value, joined) = (self.mix.output()?, Layout::dense(&heads.rows()));
        let mut layout = heads.split_layout(&joined).and_then(|layout| layout.reshaped(value.shape().ok()?));
        let mut steps = Vec::new();
        while let Some(current) = layout {
            if current == joined {
                patch.absorb(steps).replace(value, rows);
                return Ok(patch);
            }
            let is_step = |node: &Node| moves_data(*node) && node.outputs().count() == 1 && node.shares_graph(self.mix);
            let Some(next) = value.sole_reader().filter(is_step) else { break };
            value = next.output()?;
            layout = current.after(next, value);
            steps.push(next);
        }
        let result = self.mix.output()?;
        require!(result.rank()? == 4, "the heads of {result} are not joined again");
        let pays = query.form != Form::Heads || !steps.is_empty();
        require!(pays, "the heads are neither split nor joined here, so fusing would add nodes");
        let split = heads.split(&mut patch, rows);
        patch.finish(split)
    }
}

/// The Concat and the new rows, if a source is `Concat(past, new)` along the positions and nothing else reads it.
fn appended<'a>(source: &Source<'a>) -> Option<(Node<'a>, Source<'a>)> {
    let concat = source.value.made_by("Concat").ok().filter(|_| source.form == Form::Heads && source.is_private)?;
    let [past, new] = concat
        .operands()
        .ok()
        .filter(|_| concat.call().is_ok_and(|call| Concat::of(&call).is_ok_and(|view| view.axis == 2)))?;
    let heads = Heads { length: new.shape().ok()?.get(2)?.clone(), ..source.heads.clone() };
    let mut sources = Trace::of(new).sources(&heads, false).into_iter().filter(|_| past.fact().rank() == Some(4));
    Some((concat, sources.find(|new| new.scale == 1.0 && new.heads == heads)?))
}

/// The length of an axis, as a vector.
fn length(builder: &mut Builder, value: ValueId, axis: i64) -> ValueId {
    let inputs = [builder.node("Shape", [value]), builder.ints([axis])];
    builder.node("Gather", inputs)
}

/// From `[batch, length, shared · groups · size]` to `[batch, groups · length, shared · size]`.
fn line_up_groups(builder: &mut Builder, rows: ValueId, shared: &Heads, groups: usize) -> ValueId {
    let split = builder.reshape(rows, [0, 0, shared.count as i64, groups as i64, shared.size as i64]);
    let by_group = builder.transpose(split, &[0, 3, 1, 2, 4]);
    builder.reshape(by_group, [0, -1, shared.width() as i64])
}

/// The reverse of [`line_up_groups`].
fn part_groups(builder: &mut Builder, rows: ValueId, shared: &Heads, groups: usize) -> ValueId {
    let split = builder.reshape(rows, [0, groups as i64, -1, shared.count as i64, shared.size as i64]);
    let by_position = builder.transpose(split, &[0, 2, 3, 1, 4]);
    builder.reshape(by_position, [0, 0, (shared.width() * groups) as i64])
}
