//! Tracing a query, key or value back to the form in which a fused operator takes it.

use super::product::Factor;
use super::sizes::Sizes;
use super::strides::{Layout, moves_data};
use crate::dim::Dim;
use crate::ir::ValueId;
use crate::ops::Builder;
use crate::passes::scaling::scaling;
use crate::rewrite::Value;

/// How many nodes a trace looks through.
const MAX_STEPS: usize = 12;

/// Swaps the axis of the heads with that of the positions.
pub const SWAP_HEADS: &[usize] = &[0, 2, 1, 3];

/// Swaps the axis of the batch with that of the positions, in rows.
const SWAP_BATCH: &[usize] = &[1, 0, 2];

/// The sizes of an operand that is split into heads.
#[derive(Clone, Debug, PartialEq)]
pub struct Heads {
    pub batch: Dim,
    pub count: usize,
    pub length: Dim,
    pub size: usize,
}

impl Heads {
    /// Reads `[batch, heads, length, size]`.
    pub fn of(shape: &[Dim]) -> Option<Heads> {
        let [batch, count, length, size] = shape else { return None };
        let [count, size] = [count, size].map(|dim| dim.as_usize().filter(|&n| n > 0 && n <= i32::MAX as usize));
        Some(Heads { batch: batch.clone(), count: count?, length: length.clone(), size: size? })
    }

    pub fn shape(&self) -> [Dim; 4] {
        [self.batch.clone(), self.count.into(), self.length.clone(), self.size.into()]
    }

    /// The shape with the heads joined.
    pub fn rows(&self) -> [Dim; 3] {
        [self.batch.clone(), self.length.clone(), self.width().into()]
    }

    pub fn width(&self) -> usize {
        self.count * self.size
    }

    /// Turns the layout of [`Heads::rows`] into that of [`Heads::shape`].
    pub fn split_layout(&self, rows: &Layout) -> Option<Layout> {
        let shape = [self.batch.clone(), self.length.clone(), self.count.into(), self.size.into()];
        Some(rows.reshaped(&shape)?.permuted(SWAP_HEADS))
    }

    /// Adds the nodes that do so.
    pub fn split(&self, builder: &mut Builder, rows: ValueId) -> ValueId {
        let split = builder.reshape(rows, [0, 0, self.count as i64, self.size as i64]);
        builder.transpose(split, SWAP_HEADS)
    }
}

/// A fused operator's operand or result.
#[derive(Clone, Copy)]
pub enum Sequence {
    /// `[batch, length, heads · size]`
    Rows(ValueId),
    /// `[batch, heads, length, size]`
    Heads(ValueId),
}

impl Sequence {
    pub fn id(self) -> ValueId {
        let (Sequence::Rows(id) | Sequence::Heads(id)) = self;
        id
    }

    /// The axis of the positions.
    pub fn axis(self) -> i64 {
        if matches!(self, Sequence::Rows(_)) { 1 } else { 2 }
    }

    /// The number of positions, as a vector.
    pub fn length(self, builder: &mut Builder) -> ValueId {
        let inputs = [builder.node("Shape", [self.id()]), builder.ints([self.axis()])];
        builder.node("Gather", inputs)
    }
}

/// How a source holds an operand, from the cheapest form to take to the dearest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// As `[batch, length, heads · size]`.
    Rows,
    /// In the columns of wider rows, from this one on.
    Columns(usize),
    /// As rows after this permutation.
    TurnedRows([usize; 3]),
    /// In columns from this one on, with the positions ahead of the batch.
    TurnedColumns(usize),
    /// As `[batch, heads, length, size]`.
    Heads,
    /// As heads after this permutation.
    TurnedHeads(Vec<usize>),
}

/// An earlier value that holds an operand.
#[derive(Clone)]
pub struct Source<'a> {
    pub value: Value<'a>,
    pub form: Form,
    /// What it holds. There are fewer heads than in the operand if that repeats them.
    pub heads: Heads,
    /// The factor between it and the operand.
    pub scale: f64,
    /// Whether it is read only on the way to the operand, and likewise each value on that way.
    pub is_private: bool,
}

/// An operand, and the values that it is moved or scaled from, the nearest first.
pub struct Trace<'a> {
    pub operand: Factor<'a>,
    pub values: Vec<Value<'a>>,
    sizes: Sizes,
}

impl<'a> Trace<'a> {
    pub fn of(operand: Factor<'a>, sizes: &Sizes) -> Trace<'a> {
        let earlier = |value: &Value<'a>| {
            let node = value.producer()?;
            let source = if moves_data(node) { node.optional(0)? } else { scaling(node)?.0 };
            source.fact().shape.is_some().then_some(source)
        };
        let values = std::iter::successors(Some(operand.value), earlier).take(MAX_STEPS).collect();
        Trace { operand, values, sizes: sizes.clone() }
    }

    /// The sources of an operand, the best first.
    pub fn sources(&self, heads: &Heads) -> Vec<Source<'a>> {
        let mut sources: Vec<_> = (0..self.values.len()).rev().filter_map(|depth| self.source(depth, heads)).collect();
        sources.sort_by(|a, b| (a.heads.count, &a.form).cmp(&(b.heads.count, &b.form)));
        sources
    }

    fn source(&self, depth: usize, heads: &Heads) -> Option<Source<'a>> {
        let value = self.values[depth];
        let shape = &self.sizes.shape(value).ok().filter(|shape| matches!(shape.len(), 3 | 4))?;
        let (mut layout, mut scale) = (Layout::dense(shape), 1.0);
        for &output in self.values[..depth].iter().rev() {
            match scaling(output.producer()?) {
                Some((_, factor)) => scale *= factor,
                None => layout = layout.after(output.producer()?, output, &self.sizes)?,
            }
        }
        let layout = layout.permuted(&self.operand.order).reshaped(&heads.shape())?.without_repeats(1);
        let heads = Heads { count: layout.size(1).as_usize()?, ..heads.clone() };
        let is_private =
            self.values[..depth].iter().all(|value| value.sole_reader().is_some()) && value.readers().count() == 1;
        Some(Source { value, form: form_of(&layout, shape, &heads)?, heads, scale, is_private })
    }
}

fn form_of(layout: &Layout, shape: &[Dim], heads: &Heads) -> Option<Form> {
    let stored = Layout::dense(shape);
    if shape.len() == 4 {
        let perm = layout.permutation_of(&stored)?;
        return Some(if perm.is_sorted() { Form::Heads } else { Form::TurnedHeads(perm) });
    }
    let holds = |rows: &Layout| {
        rows.size(0) == heads.batch && rows.size(1) == heads.length && heads.split_layout(rows).as_ref() == Some(layout)
    };
    if holds(&stored) {
        return Some(Form::Rows);
    }
    if let Some(perm) = [[1, 0, 2], [0, 2, 1]].into_iter().find(|perm| holds(&stored.permuted(perm))) {
        return Some(Form::TurnedRows(perm));
    }
    let start = layout.offset.as_usize()?;
    let fits = start.checked_add(heads.width())? <= shape[2].as_usize()?;
    let columns = stored.narrowed(2, &layout.offset, &heads.width().into()).filter(|_| fits)?;
    if holds(&columns) {
        return Some(Form::Columns(start));
    }
    holds(&columns.permuted(SWAP_BATCH)).then_some(Form::TurnedColumns(start))
}

impl Source<'_> {
    /// The operand as `[batch, length, heads · size]`.
    pub fn as_rows(&self, builder: &mut Builder) -> ValueId {
        let (id, width) = (self.value.id, self.heads.width() as i64);
        let columns =
            |builder: &mut Builder, start: usize| builder.slice(id, &[[2, start as i64, start as i64 + width]]);
        let by_position = match &self.form {
            Form::Rows => return id,
            &Form::Columns(start) => return columns(builder, start),
            &Form::TurnedColumns(start) => {
                let rows = columns(builder, start);
                return builder.transpose(rows, SWAP_BATCH);
            }
            Form::TurnedRows(perm) => return builder.transpose(id, perm),
            Form::Heads => builder.transpose(id, SWAP_HEADS),
            Form::TurnedHeads(perm) if perm == SWAP_HEADS => id,
            Form::TurnedHeads(perm) => builder.transpose(id, &[perm[0], perm[2], perm[1], perm[3]]),
        };
        builder.reshape(by_position, [0, 0, width])
    }
}

/// The rows of three sources. If they are side by side in one value, a single Split gives them.
pub fn rows_of(sources: [&Source; 3], builder: &mut Builder) -> [ValueId; 3] {
    let (packed, [a, b, c]) = (sources[0].value, sources.map(|source| source.heads.width()));
    let in_place = |(source, start): (&&Source, usize)| source.value == packed && source.form == Form::Columns(start);
    if sources.iter().zip([0, a, a + b]).all(in_place)
        && packed.shape().is_ok_and(|shape| shape[2] == (a + b + c) as i64)
    {
        let parts = builder.split(packed.id, 2, [a, b, c].map(|width| width as i64));
        return [parts[0], parts[1], parts[2]];
    }
    sources.map(|source| source.as_rows(builder))
}
