//! Matching the core of attention, which [`multi_head`](super::multi_head) and [`standard`](super::standard) then
//! write as one operator each.
//!
//! [`Core`] is what stands between the operands and the product with the values. [`Operands`] says where, for one
//! number of heads, a fused operator can read them.

use super::bias_mask::BiasMask;
use super::hidden;
use super::operand::{Form, Heads, Source, Trace};
use super::scores::{Scores, unchanged_from};
use super::strides::{Layout, moves_data};
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::{Builder, Concat, Dims, Softmax};
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Patch, Value, decline, matching, require};

/// The places of the three operands.
const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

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

/// A fused operator's query or key, for reading the number of its positions.
#[derive(Clone, Copy)]
pub(super) enum Sequence {
    /// `[batch, length, heads · size]`
    Rows(ValueId),
    /// `[batch, heads, length, size]`
    Heads(ValueId),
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

        hidden::check(&scores, value)?;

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
        let shapes = self.traces[QUERY].values.iter().filter_map(|value| value.fact().shape.as_ref());
        let mut unfolded = shapes.filter(|shape| shape.len() == 4 && shape[2..] == query[1..]);
        Ok(unfolded.next().map(|shape| shape[1].clone()).into_iter().chain([Dim::ONE]).collect())
    }

    /// The sizes of the query, the key or the value.
    fn heads(&self, part: usize, count: &Dim) -> Match<Heads> {
        let operand = self.traces[part].values[0];
        let mut shape: Dims = operand.shape()?.iter().cloned().collect();
        if shape.len() == 3 {
            shape[0] = shape[0].exact_div(count).or_miss()?;
            shape.insert(1, count.clone());
        }
        if part == KEY && self.scores.key_is_transposed {
            shape.swap(2, 3);
        }
        Heads::of(&shape)
            .ok_or_else(|| decline!("the heads of {operand}, a {}, have no fixed number and size", operand.fact()))
    }

    /// Finds the operands for this number of heads. With `may_group`, keys and values may have fewer.
    pub fn operands(&self, count: &Dim, may_group: bool) -> Match<Operands<'a>> {
        let heads = [self.heads(QUERY, count)?, self.heads(KEY, count)?, self.heads(VALUE, count)?];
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
            let sources = self.traces[part].sources(&heads[part], part == KEY && self.scores.key_is_transposed);
            let serves = |source: &Source| {
                (source.heads.count == heads[part].count || (may_group && part != QUERY))
                    && (part != VALUE || source.scale == 1.0)
            };
            sources.into_iter().find(serves).or_miss()
        };
        let mut sources = [source(QUERY)?, source(KEY)?, source(VALUE)?];
        let shared = sources[KEY].heads.count;
        require!(shared == sources[VALUE].heads.count, "keys and values are grouped differently");
        let scale = (self.scores.scale * sources[QUERY].scale * sources[KEY].scale) as f32;
        require!(scale.is_normal(), "the scale is {scale}");

        let mut cache = None;
        if let Some(((keys, new_keys), (values, new_values))) = appended(&sources[KEY]).zip(appended(&sources[VALUE]))
            && keys != values
            && new_keys.heads.length == new_values.heads.length
        {
            (sources[KEY], sources[VALUE], cache) = (new_keys, new_values, Some([keys, values]));
        }
        Ok(Operands { sources, cache, keys: k.length.clone(), scale })
    }

    /// The masks as the one tensor that is added to the scores. `query` and `key` are the fused operator's operands.
    pub fn bias(
        &self,
        builder: &mut Builder,
        operands: &Operands,
        groups: usize,
        query: Sequence,
        key: Sequence,
    ) -> Match<ValueId> {
        let [batch, heads, queries, _] = operands.sources[QUERY].heads.shape();
        let mut bias = BiasMask::new([batch, heads, queries, operands.keys.clone()], self.scores.query.dtype()?);
        for &(mask, scores) in &self.scores.masks {
            bias.add(builder, mask, scores)?;
        }
        let past = operands.cache.and_then(|[keys, _]| keys.optional(0));
        bias.finish(builder, groups, |builder, axis| {
            if axis == 2 {
                return query.length(builder);
            }
            let new = key.length(builder);
            past.map_or(new, |past| {
                let old = Sequence::Heads(past.id).length(builder);
                builder.node("Add", [old, new])
            })
        })
    }

    /// Puts the fused result in place of the value in which the model joins the heads, or else splits it again.
    pub fn deliver(&self, mut patch: Patch, rows: ValueId, operands: &Operands) -> Answer {
        let [query, _, values] = &operands.sources;
        let heads = Heads { size: values.heads.size, ..query.heads.clone() };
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
    let concat = source.value.made_by("Concat").ok()?;
    let ([past, new], axis) = (concat.operands().ok()?, Concat::of(&concat.call().ok()?).ok()?.axis);
    if source.form != Form::Heads || !source.is_private || axis != 2 || past.fact().rank() != Some(4) {
        return None;
    }
    let heads = Heads { length: new.shape().ok()?.get(2)?.clone(), ..source.heads.clone() };
    let mut sources = Trace::of(new).sources(&heads, false).into_iter();
    Some((concat, sources.find(|new| new.scale == 1.0 && new.heads == heads)?))
}

impl Operands<'_> {
    /// Adds the fused node, with the cache after the given inputs, and returns its result. Its further outputs take
    /// the place of the cache's Concats.
    pub fn write<const N: usize>(
        &self,
        patch: &mut Patch,
        op: Operator,
        inputs: [Option<ValueId>; N],
    ) -> Match<ValueId> {
        let past = self.cache.iter().flatten().map(|concat| concat.input_slots()[0]);
        let outputs =
            patch.node_with_outputs(op, inputs.into_iter().chain(past), if self.cache.is_some() { 3 } else { 1 });
        for (&concat, &present) in self.cache.iter().flatten().zip(&outputs[1..]) {
            patch.absorb([concat]).replace(concat.output()?, present);
        }
        Ok(outputs[0])
    }
}

impl Sequence {
    /// The number of positions, as a vector.
    fn length(self, builder: &mut Builder) -> ValueId {
        let (value, axis) = match self {
            Sequence::Rows(value) => (value, 1),
            Sequence::Heads(value) => (value, 2),
        };
        let inputs = [builder.node("Shape", [value]), builder.ints([axis])];
        builder.node("Gather", inputs)
    }
}
