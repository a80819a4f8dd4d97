//! Sizes that are written differently, but are equal in every run in which an attention succeeds.
//!
//! An exporter may read the number of keys off the mask in one place, and add it up from the cache and the new tokens
//! in another. Inference then knows only that the two broadcast. The nodes that follow prove more.

use super::product::Factor;
use crate::dim::Dim;
use crate::ops::{Class, Dims};
use crate::rewrite::{Match, Node, Value};

/// How many nodes may stand between the result and its projection.
const MAX_STEPS: usize = 6;

/// Sizes, each with the one to use in its place.
#[derive(Clone, Default)]
pub struct Sizes(Vec<(Dim, Dim)>);

impl Sizes {
    /// What `mix` proves, which multiplies the `weights` of these queries and keys by these values.
    pub fn proved_by(mix: Node, weights: Value, operands: &[Factor; 3]) -> Match<Sizes> {
        let mut sizes = Sizes::default();
        let length = |operand: &Factor| Ok(operand.value.shape()?[operand.order[operand.order.len() - 2]].clone());
        let [queries, keys, values]: [Match<Dim>; 3] = operands.each_ref().map(length);
        let (queries, keys, values, shape) = (queries?, keys?, values?, weights.shape()?);
        let [.., rows, columns] = shape else { return Ok(sizes) };

        // There is a value for each column, and a key too unless a mask has broadcast a single one.
        let covers = |size: &Dim, other: &Dim| size.broadcast(other).as_ref() == Some(size);
        if *columns == keys || (keys.as_int().is_none() && values.as_int().is_none() && covers(&keys, &values)) {
            let keys_are_simpler = keys.as_int().is_some() || (values.as_int().is_none() && covers(&values, &keys));
            if keys_are_simpler { sizes.equate(values, keys) } else { sizes.equate(keys, values) }
        }
        if *rows != queries && shape[..shape.len() - 2].iter().all(|size| mix.is_zero_only_for_empty_input(size)) {
            let mut supposed = sizes.clone();
            supposed.equate(rows.clone(), queries);
            sizes = supposed.confirmed_after(mix).unwrap_or(sizes);
        }
        Ok(sizes)
    }

    /// Keeps these sizes if the nodes after `mix` succeed only for as many elements as its result then has.
    fn confirmed_after(mut self, mix: Node) -> Option<Sizes> {
        let mut value = mix.output_at(0)?;
        let result = self.shape(value).ok()?;
        let count: Dim = result.iter().product();
        let is_filled = result.iter().filter(|size| size.as_int().is_some()).all(|size| *size != 0);
        for _ in 0..MAX_STEPS {
            let reader = value.sole_reader().filter(|reader| is_filled && reader.shares_graph(mix))?;
            let mut shape = value.fact().shape.clone()?;
            if reader.is("MatMul") && reader.optional(0) == Some(value) {
                let [depth, _] = reader.optional(1)?.fact().shape.as_deref()? else { return None };
                self.equate(std::mem::replace(shape.last_mut()?, depth.clone()), depth.clone());
            }
            if shape.iter().product::<Dim>() == count {
                return Some(self);
            }
            let keeps_count = reader.class() == Class::Reshaping || reader.is("Transpose");
            value = reader.output_at(0).filter(|_| keeps_count && reader.optional(0) == Some(value))?;
        }
        None
    }

    fn equate(&mut self, size: Dim, simpler: Dim) {
        if size != simpler && size.as_int().is_none() {
            self.0.push((size, simpler));
        }
    }

    pub fn size(&self, size: &Dim) -> Dim {
        self.0.iter().fold(size, |size, (long, simpler)| if size == long { simpler } else { size }).clone()
    }

    pub fn shape(&self, value: Value) -> Match<Dims> {
        Ok(value.shape()?.iter().map(|size| self.size(size)).collect())
    }
}
