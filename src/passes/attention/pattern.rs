//! Matching the core of attention, which [`multi_head`](super::multi_head) and [`standard`](super::standard) then
//! write as one operator each.
//!
//! [`Core`] is what stands between the operands and the product with the values. [`Operands`] says where, for one
//! number of heads, a fused operator can read them. Any Softmax between two products is either matched or declined.

use super::bias_mask::BiasMask;
use super::cache::{Operands, appended};
use super::hidden;
use super::operand::{Form, Heads, Sequence, Source, Trace};
use super::product::{Product, is_small_step, softmax_before};
use super::scores::Scores;
use super::sizes::Sizes;
use super::strides::{Layout, moves_data};
use super::weights::Weights;
use crate::dim::Dim;
use crate::ir::ValueId;
use crate::ops::{Builder, Softmax};
use crate::passes::guards::check_float_kernel;
use crate::passes::near_miss::{sizes_hint, stop_unless, stopped, upstream};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Patch, Value};
use crate::tensor::DType;

/// The places of the three operands.
const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

/// Attention from its scores to `mix`, the product with the values.
pub(super) struct Core<'a> {
    pub mix: Product<'a>,
    pub scores: Scores<'a>,
    pub weights: Weights<'a>,
    pub dtype: DType,
    sizes: Sizes,
    /// Of the query, the key and the value.
    traces: [Trace<'a>; 3],
}

impl<'a> Core<'a> {
    /// Matches attention that is to become `operator`.
    pub fn of(root: Node<'a>, operator: &str) -> Match<Core<'a>> {
        let softmax = softmax_before(root).or_miss()?;
        let mix = Product::of(root)?;
        let [left, value] = mix.factors.clone();
        let comes_first = upstream(left.value, is_small_step).contains(&softmax.output()?);
        stop_unless!(
            comes_first && left.order.is_sorted(),
            root,
            "the weights of {softmax} first, a query in each row"
        );
        let (weights, scores) = (Weights::of(softmax, left.value, root)?, Scores::before(softmax)?);
        let (axes, rank) = (Softmax::of(&softmax.call()?)?.axes, softmax.output()?.rank()?);
        stop_unless!(axes == (rank - 1..rank), softmax, "the last axis; it is not over the keys alone");

        let (query, dtype) = (scores.query.value, scores.query.value.dtype()?);
        check_float_kernel(operator, query)?;
        stop_unless!(value.value.dtype()? == dtype, root, "values of type {dtype}, like {query}");
        let (rank, weights_shape) = (query.rank()?, left.value.shape()?);
        stop_unless!(weights_shape.len() == rank, root, "operands with {rank} axes, like {query}");

        let operands = [scores.query.clone(), scores.key.clone(), value];
        let (stacks, own) = (&weights_shape[..rank - 2], operands[QUERY].shape(&Sizes::default())?);
        let hint = sizes_hint(root, stacks.iter().chain(&own[..rank - 2]));
        let found = left.value.fact();
        stop_unless!(
            own.starts_with(stacks),
            softmax,
            "the batch and heads of {query}, a {}, not {found}{hint}",
            query.fact()
        );
        hidden::check(&scores, operands[VALUE].value)?;

        let sizes = Sizes::proved_by(root, left.value, &operands)?;
        let traces = operands.map(|operand| Trace::of(operand, &sizes));
        Ok(Core { mix, scores, weights, dtype, sizes, traces })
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
        Err(miss.or(stopped(self.mix.node, "queries, keys and values that are split into heads alike")))
    }

    /// Starts a patch that takes over all nodes from the first product on.
    pub fn patch(&self) -> Patch {
        let mut patch = self.mix.node.patch();
        patch.absorb(self.scores.nodes.iter().chain(&self.weights.nodes).copied());
        patch
    }

    /// The numbers of heads to try. With three axes, the heads are folded into the batch, or there is just one.
    fn head_counts(&self) -> Match<Vec<Dim>> {
        let query = self.scores.query.shape(&self.sizes)?;
        if query.len() == 4 {
            return Ok(vec![query[1].clone()]);
        }
        let mut shapes = self.traces[QUERY].values.iter().flat_map(|&value| self.sizes.shape(value));
        let unfolded = shapes.find(|shape| shape.len() == 4 && shape[2..] == query[1..]);
        Ok(unfolded.map(|shape| shape[1].clone()).into_iter().chain([Dim::ONE]).collect())
    }

    /// The product that reads the query, the key or the value.
    fn reader(&self, part: usize) -> Node<'a> {
        if part == VALUE { self.mix.node } else { self.scores.product }
    }

    /// The sizes of the query, the key or the value.
    fn heads(&self, part: usize, count: &Dim) -> Match<Heads> {
        let (operand, reader) = (&self.traces[part].operand, self.reader(part));
        let mut shape = operand.shape(&self.sizes)?;
        if shape.len() == 3 {
            shape[0] = shape[0].exact_div(count).or_miss()?;
            shape.insert(1, count.clone());
        }
        Heads::of(&shape).ok_or_else(|| {
            let (value, hint) = (operand.value, sizes_hint(reader, [&shape[1], &shape[3]]));
            stopped(reader, format_args!("heads of a fixed number and size in {value}, a {}{hint}", value.fact()))
        })
    }

    /// Finds the operands for this number of heads. With `may_group`, keys and values may have fewer.
    pub fn operands(&self, count: &Dim, may_group: bool) -> Match<Operands<'a>> {
        let heads = [self.heads(QUERY, count)?, self.heads(KEY, count)?, self.heads(VALUE, count)?];
        let ([q, k, v], mix) = (&heads, self.mix.node);
        for (own, reader) in [(k, self.scores.product), (v, mix)] {
            let (batch, hint) = (&own.batch, sizes_hint(mix, [&q.batch, &own.batch]));
            stop_unless!(*batch == q.batch, reader, "equal batch sizes, but {} and {batch} may differ{hint}", q.batch);
            stop_unless!(own.count == q.count || own.count == 1, reader, "{} heads, not {}", q.count, own.count);
        }
        let hint = sizes_hint(mix, [&k.length, &v.length]);
        stop_unless!(
            k.length == v.length,
            mix,
            "a value for each key, but {} and {} may differ{hint}",
            v.length,
            k.length
        );
        let source = |part: usize| {
            let serves = |source: &Source| {
                (source.heads.count == heads[part].count || (may_group && part != QUERY))
                    && (part != VALUE || source.scale == 1.0)
            };
            self.traces[part].sources(&heads[part]).into_iter().find(serves).ok_or_else(|| {
                let operand = self.traces[part].operand.value;
                stopped(self.reader(part), format_args!("{operand} to be rows that are split into {count} heads"))
            })
        };
        let mut sources = [source(QUERY)?, source(KEY)?, source(VALUE)?];
        stop_unless!(
            sources[KEY].heads.count == sources[VALUE].heads.count,
            mix,
            "values that are grouped like the keys"
        );
        let scale = (self.scores.scale * sources[QUERY].scale * sources[KEY].scale) as f32;
        stop_unless!(scale.is_normal(), self.scores.product, "a scale that the kernel takes, but the scale is {scale}");

        let mut cache = None;
        if let Some((keys, new_keys)) = appended(&sources[KEY], &self.sizes)
            && let Some((values, new_values)) = appended(&sources[VALUE], &self.sizes)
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
        let mut bias = BiasMask::new([batch, heads, queries, operands.keys.clone()], self.dtype, &self.sizes);
        for &(mask, node, scores) in &self.scores.masks {
            bias.add(builder, mask, node, scores)?;
        }
        let past = operands.cache.and_then(|[keys, _]| keys.optional(0));
        bias.finish(builder, self.mix.node, groups, |builder, axis| {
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
    pub fn deliver(&self, mut patch: Patch, result: Sequence, operands: &Operands) -> Answer {
        let ([query, _, values], Product { node: mix, order, scale, .. }) = (&operands.sources, &self.mix);
        stop_unless!(*scale == 1.0, *mix, "a product that does not scale its result");
        let heads = Heads { size: values.heads.size, ..query.heads.clone() };
        let split = match result {
            Sequence::Heads(split) => split,
            Sequence::Rows(rows) => {
                let (steps, joined) = self.joining(&heads)?;
                if let Some(joined) = joined {
                    patch.absorb(steps).replace(joined, rows);
                    return Ok(patch);
                }
                let last = steps.last().copied().unwrap_or(*mix);
                stop_unless!(order.len() == 4, last, "the heads to be joined again");
                let pays = query.form != Form::Heads || !steps.is_empty();
                stop_unless!(
                    pays,
                    last,
                    "operands or a result of shape [batch, tokens, width]; with split heads on both sides, fusing would add nodes"
                );
                heads.split(&mut patch, rows)
            }
        };
        let result = if order.is_sorted() { split } else { patch.transpose(split, order) };
        patch.finish(result)
    }

    /// The nodes that only move the result, up to the value that has its heads joined, if there is one.
    fn joining(&self, heads: &Heads) -> Match<(Vec<Node<'a>>, Option<Value<'a>>)> {
        let (mix, joined) = (self.mix.node, Layout::dense(&heads.rows()));
        let mut shape = self.scores.query.shape(&self.sizes)?;
        *shape.last_mut().or_miss()? = heads.size.into();
        let mut layout = heads.split_layout(&joined).and_then(|split| split.reshaped(&shape));
        layout = layout.map(|layout| layout.permuted(&self.mix.order));
        let (mut value, mut steps) = (mix.output()?, Vec::new());
        while let Some(current) = layout {
            if current == joined {
                return Ok((steps, Some(value)));
            }
            let is_step = |node: &Node| moves_data(*node) && node.outputs().count() == 1 && node.shares_graph(mix);
            let Some(next) = value.sole_reader().filter(is_step) else { break };
            value = next.output()?;
            layout = current.after(next, value, &self.sizes);
            steps.push(next);
        }
        Ok((steps, None))
    }
}
