//! Where in the graph each symbolic size can already be read, and how to assemble new values from there.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::{Builder, Class, Content, Dims, Fact};
use crate::rewrite::{Node, Value};
use crate::tensor::{DType, Shape, Tensor};

/// Clip has the most inputs of the elementwise operators that do not broadcast.
const MOST_ACTIVATION_INPUTS: usize = 3;

/// A small integer tensor whose elements are all known, though not all as numbers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sizes {
    pub dtype: DType,
    pub shape: Shape,
    pub elements: Dims,
}

impl Sizes {
    pub fn of(fact: &Fact) -> Option<Sizes> {
        let Content::Symbolic(elements) = &fact.content else { return None };
        Some(Sizes {
            dtype: fact.dtype?,
            shape: fact.static_shape()?,
            elements: elements.iter().cloned().collect::<Option<_>>()?,
        })
    }

    fn int64(shape: &[usize], elements: &[Dim]) -> Sizes {
        Sizes { dtype: DType::I64, shape: shape.into(), elements: elements.iter().cloned().collect() }
    }
}

/// The values met so far in a sweep. Each list keeps the earliest first, with later ones for other scopes.
#[derive(Default)]
pub struct KnownSizes {
    /// Integer tensors, by their content.
    values: FxHashMap<Sizes, SmallVec<[ValueId; 2]>>,
    /// Vectors of int64 that hold a size.
    holders: FxHashMap<Dim, SmallVec<[ValueId; 2]>>,
    /// Tensors that have a size as the length of an axis.
    tensors: FxHashMap<Dim, SmallVec<[ValueId; 2]>>,
}

/// The first of the remembered values that `at` may read.
fn first_available<'a>(remembered: Option<&SmallVec<[ValueId; 2]>>, at: Node<'a>) -> Option<Value<'a>> {
    remembered?.iter().find(|&&id| at.model().is_available(id, at.id)).map(|&id| at.value(id))
}

/// Lists a value, unless an earlier one serves wherever it would.
fn remember(list: &mut SmallVec<[ValueId; 2]>, value: Value, at: Node) {
    list.retain(|id| at.model().is_available(*id, at.id) || at.model()[*id].producer().is_some());
    if !list.contains(&value.id) && first_available(Some(list), at).is_none() {
        list.push(value.id);
    }
}

/// Whether a value only feeds an elementwise step, which its producer may yet absorb. That step has the same sizes.
fn is_inside_chain(value: Value) -> bool {
    let continues = |reader: Node| {
        // The class is asked first, since a call lists every input, and a Sum may have thousands.
        let is_elementwise = || {
            reader.class() == Class::Broadcasting
                || reader.is("BatchNormalization")
                || reader.input_slots().len() <= MOST_ACTIVATION_INPUTS
                    && reader.call().is_ok_and(|call| call.is_elementwise())
        };
        reader.output_at(0).is_some_and(|next| next.has_shape_of(value)) && is_elementwise()
    };
    value.producer().is_some() && value.sole_reader().is_some_and(continues)
}

impl KnownSizes {
    /// Notes the axes of a value that a node reads or computes.
    pub fn note_axes(&mut self, value: Value, at: Node) {
        if is_inside_chain(value) {
            return;
        }
        for size in value.fact().shape.iter().flatten().filter(|size| size.as_int().is_none()) {
            remember(self.tensors.entry(size.clone()).or_default(), value, at);
        }
    }

    /// Notes the content of a node's output.
    pub fn note_content(&mut self, sizes: Sizes, value: Value, at: Node) {
        if sizes.dtype == DType::I64 && sizes.shape.len() == 1 && !self.is_late_shape(at) {
            for size in sizes.elements.iter().filter(|size| size.as_int().is_none()) {
                remember(self.holders.entry(size.clone()).or_default(), value, at);
            }
        }
        remember(self.values.entry(sizes).or_default(), value, at);
    }

    /// An earlier value with this very content.
    pub fn equal<'a>(&self, sizes: &Sizes, at: Node<'a>) -> Option<Value<'a>> {
        first_available(self.values.get(sizes), at)
    }

    /// Whether a node takes the Shape of a tensor although each of its sizes is an earlier tensor's too.
    pub fn is_late_shape(&self, node: Node) -> bool {
        let Some(data) = node.optional(0).filter(|data| node.is("Shape") && data.producer().is_some()) else {
            return false;
        };
        let read = node.output_at(0).and_then(|output| output.fact().known_elements());
        // A tensor that was noted first may still be computed from this one, and `casts` would move the Shape back.
        let is_earlier =
            |first: Value| first != data && !first.producer().is_some_and(|of| of.optional(0) == Some(data));
        let has_earlier = |size: &Dim| first_available(self.tensors.get(size), node).is_some_and(is_earlier);
        read.is_some_and(|sizes| sizes.iter().all(|size| size.as_int().is_some() || has_earlier(size)))
    }

    /// Builds a vector as a Concat of constants and of stretches that are known already.
    pub fn concatenate(&self, sizes: &Sizes, at: Node, builder: &mut Builder) -> Option<ValueId> {
        let mut rest = sizes.elements.as_slice();
        let mut parts = Vec::new();
        while !rest.is_empty() {
            let numbers: Vec<i64> = rest.iter().map_while(Dim::as_int).collect();
            let known = |length| Some((length, self.equal(&Sizes::int64(&[length], &rest[..length]), at)?.id));
            let (length, part) = match (1..=rest.len()).rev().find_map(known) {
                Some(found) => found,
                None if !numbers.is_empty() => (numbers.len(), builder.ints(numbers)),
                None => self.extract(rest, at, builder)?,
            };
            parts.push(part);
            rest = &rest[length..];
        }
        (sizes.shape.len() == 1).then(|| if let [whole] = *parts { whole } else { builder.concat(parts, 0) })
    }

    /// A vector of as many leading sizes as one place holds, and their number.
    fn extract(&self, sizes: &[Dim], at: Node, builder: &mut Builder) -> Option<(usize, ValueId)> {
        let is_held = first_available(self.holders.get(&sizes[0]), at).is_some();
        if !is_held && let Some(scalar) = self.equal(&Sizes::int64(&[], &sizes[..1]), at) {
            return Some((1, builder.unsqueeze(scalar.id, [0])));
        }
        let (place, held) = self.place_of(&sizes[0], at)?;
        let positions: Vec<usize> =
            sizes.iter().map_while(|size| held.iter().position(|other| other == size)).collect();
        let is_stretch = positions.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let part = match place {
            Place::Axes(tensor) if is_stretch && positions.len() < held.len() && builder.opset() >= 15 => {
                let (start, end) = (positions[0] as i64, (positions[0] + positions.len()) as i64);
                builder.node(Operator::new("Shape").with("start", start).with("end", end), [tensor])
            }
            _ if is_stretch && positions.len() == held.len() => place.vector(builder),
            _ => {
                let vector = place.vector(builder);
                let indices = builder.ints(positions.iter().map(|&position| position as i64).collect::<Vec<_>>());
                builder.node("Gather", [vector, indices])
            }
        };
        Some((positions.len(), part))
    }

    /// Builds a tensor of any rank with one Gather from a pool of all the sizes that it needs.
    pub fn gather(&self, sizes: &Sizes, at: Node, builder: &mut Builder) -> Option<ValueId> {
        let (mut parts, mut pool) = (Vec::new(), Dims::new());
        for size in sizes.elements.iter().filter(|size| size.as_int().is_none()) {
            if !pool.contains(size) {
                let (place, held) = self.place_of(size, at)?;
                parts.push(place.vector(builder));
                pool.extend(held);
            }
        }
        let numbers: Vec<i64> =
            sizes.elements.iter().filter(|size| !pool.contains(size)).filter_map(Dim::as_int).collect();
        if !numbers.is_empty() {
            pool.extend(numbers.iter().map(|&number| number.into()));
            parts.push(builder.ints(numbers));
        }
        let positions = sizes.elements.iter().map(|size| Some(pool.iter().position(|other| other == size)? as i64));
        let indices = builder.constant(Tensor::new(&sizes.shape, positions.collect::<Option<_>>()?).ok()?);
        let pool = if let [whole] = *parts { whole } else { builder.concat(parts, 0) };
        Some(builder.node("Gather", [pool, indices]))
    }

    /// Builds a single size by one addition or multiplication, from a value of the same rank.
    pub fn compute(&self, sizes: &Sizes, at: Node, builder: &mut Builder) -> Option<ValueId> {
        let [size] = sizes.elements.as_slice() else { return None };
        let factor = size.terms().first()?.coefficient();
        let ways = [
            ("Add", size.constant_term(), Some(size - size.constant_term())),
            ("Mul", factor, size.exact_div(&factor.into())),
        ];
        ways.into_iter().find_map(|(op, number, base)| {
            let base = self.equal(&Sizes::int64(&sizes.shape, &[base.filter(|base| base != size)?]), at)?;
            let number = builder.constant(Tensor::scalar(number));
            Some(builder.node(op, [base.id, number]))
        })
    }

    /// Where a size can be read, and all the sizes that are there.
    fn place_of(&self, size: &Dim, at: Node) -> Option<(Place, Dims)> {
        let held = first_available(self.holders.get(size), at)
            .and_then(|vector| Some((Place::Vector(vector.id), vector.fact().known_elements()?)));
        let axes = || {
            let tensor = first_available(self.tensors.get(size), at)?;
            Some((Place::Axes(tensor.id), tensor.fact().shape.clone()?))
        };
        // Inference may have found another expression for the size since it was noted.
        held.or_else(axes).filter(|(_, sizes)| sizes.contains(size))
    }
}

#[derive(Clone, Copy)]
enum Place {
    /// Among the elements of this vector.
    Vector(ValueId),
    /// Among the axes of this tensor.
    Axes(ValueId),
}

impl Place {
    fn vector(self, builder: &mut Builder) -> ValueId {
        match self {
            Place::Vector(vector) => vector,
            Place::Axes(tensor) => builder.node("Shape", [tensor]),
        }
    }
}
