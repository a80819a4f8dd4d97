//! A rule's read-only view of a value.

use std::fmt;

use super::checks::also_used;
use super::context::Context;
use super::{Match, Node, OrMiss, Patch, Settings, decline};
use crate::dim::Dim;
use crate::ir::{Model, Use, ValueId};
use crate::ops::Fact;
use crate::tensor::{DType, Tensor};

/// Ends the reason for declining on an initializer that is also a graph input.
pub(crate) const OVERRIDABLE: &str = "is also a graph input, so a caller may override it";

/// A value, with the model and the inferred facts around it. It displays as its name in backquotes.
///
/// The getters that return a [`Match`] decline with a reason when the answer is unknown. While a rule
/// is still finding out whether its pattern is present, it should ask [`Value::fact`] instead.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    /// The value in the model.
    pub id: ValueId,
    pub(super) context: &'a Context<'a>,
}

impl<'a> Value<'a> {
    /// The whole model.
    pub fn model(self) -> &'a Model {
        self.context.model
    }

    /// The user's choices that rules may depend on.
    pub(crate) fn settings(self) -> &'a Settings {
        self.context.settings
    }

    /// The view of another value.
    pub fn value(self, id: ValueId) -> Value<'a> {
        Value { id, ..self }
    }

    /// What inference knows.
    pub fn fact(self) -> &'a Fact {
        self.context.facts.get(self.id)
    }

    /// The element type.
    pub fn dtype(self) -> Match<DType> {
        self.fact().dtype.ok_or_else(|| decline!("the type of {self} is unknown"))
    }

    /// The symbolic shape.
    pub fn shape(self) -> Match<&'a [Dim]> {
        self.fact().shape.as_deref().ok_or_else(|| decline!("the rank of {self} is unknown"))
    }

    /// The number of axes.
    pub fn rank(self) -> Match<usize> {
        self.shape().map(<[Dim]>::len)
    }

    /// Whether both shapes are known, and equal in every run.
    pub fn has_shape_of(self, other: Value) -> bool {
        self.fact().shape.is_some() && self.fact().shape == other.fact().shape
    }

    /// The content, which must be the same in every run.
    pub fn constant(self) -> Match<&'a Tensor> {
        self.fact().constant().ok_or_else(|| match self.is_overridable() {
            true => decline!("{self} {OVERRIDABLE}"),
            false => decline!("{self} is not a constant"),
        })
    }

    /// Whether the content is the same in every run, and known.
    pub fn is_constant(self) -> bool {
        self.fact().constant().is_some()
    }

    /// Whether this is a graph input with a default.
    pub fn is_overridable(self) -> bool {
        let value = &self.model()[self.id];
        value.def() == crate::ir::Def::Input && value.initializer().is_some()
    }

    /// Whether the file stores the content. Unlike [`Value::is_constant`], this includes defaults, so
    /// a pattern can match on it and then decline with a reason in [`Value::constant`].
    pub fn is_stored(self) -> bool {
        self.is_constant() || self.is_overridable()
    }

    /// The number in a constant of one element. Its rank may be above 0, and so raise a result's.
    pub fn scalar(self) -> Option<f64> {
        self.fact().constant().filter(|tensor| tensor.len() == 1)?.to_f64s().ok()?.pop()
    }

    /// The node that computes the value.
    pub fn producer(self) -> Option<Node<'a>> {
        self.model()[self.id].producer().map(|id| Node { id, context: self.context })
    }

    /// The named operator, if the value is its first output.
    pub fn made_by(self, name: &str) -> Match<Node<'a>> {
        self.producer().filter(|node| node.is(name) && node.output_at(0) == Some(self)).or_miss()
    }

    /// The reading nodes, once per input slot, those in subgraphs included.
    pub fn readers(self) -> impl Iterator<Item = Node<'a>> {
        self.model()[self.id].readers().map(move |id| Node { id, context: self.context })
    }

    /// The node that is the value's only use.
    pub fn sole_reader(self) -> Option<Node<'a>> {
        match *self.model()[self.id].uses() {
            [Use::Node(id, _)] => Some(Node { id, context: self.context }),
            _ => None,
        }
    }

    /// Declines unless `reader` is the value's only use. The driver checks this for absorbed nodes in any
    /// case; a rule asks itself when it has another candidate to try, or costly work ahead.
    pub fn private_to(self, reader: Node) -> Match<()> {
        let model = self.model();
        match model[self.id].uses().iter().find(|other| !matches!(other, Use::Node(node, _) if *node == reader.id)) {
            Some(&other) => Err(also_used(model, self.id, other)),
            None => Ok(()),
        }
    }

    /// Whether a node reads the value or a graph returns it.
    pub fn is_used(self) -> bool {
        !self.model()[self.id].uses().is_empty()
    }

    /// Whether a graph returns the value.
    pub fn is_output(self) -> bool {
        self.model()[self.id].is_output()
    }

    /// Starts a patch that removes this constant, for a rule [on constants](super::Rule::on_constants).
    pub(crate) fn patch(self) -> Patch {
        Patch::new(self.context.opset, Some(self.id))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl From<Value<'_>> for ValueId {
    fn from(value: Value) -> ValueId {
        value.id
    }
}

impl From<Value<'_>> for Option<ValueId> {
    fn from(value: Value) -> Option<ValueId> {
        Some(value.id)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.model()[self.id].name)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}: {}", self.fact())
    }
}
