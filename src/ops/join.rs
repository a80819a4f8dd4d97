//! What two facts have in common, for values that may be either.

use super::{Content, Fact};
use crate::dim::Dim;

/// A sequence or an optional, which has no element type or shape of its own.
impl From<Content> for Fact {
    fn from(content: Content) -> Fact {
        Fact { content, ..Fact::default() }
    }
}

impl Fact {
    /// What holds for a value of which one of the two facts holds. Sizes that differ become opaque.
    ///
    /// ONNX gives both alternatives one element type. The result equals `self` if that already covers `other`.
    #[must_use]
    pub(crate) fn join(&self, other: &Fact) -> Fact {
        let shapes = self.shape.as_ref().zip(other.shape.as_ref()).filter(|(a, b)| a.len() == b.len());
        let size = |(a, b): (&Dim, &Dim)| if a == b || a.is_opaque() { a.clone() } else { Dim::opaque() };
        let bare = Fact::new(self.dtype.or(other.dtype), shapes.map(|(a, b)| a.iter().zip(b).map(size).collect()));
        match (&self.content, &other.content) {
            (Content::Constant(a), Content::Constant(b)) if a == b => self.clone(),
            (Content::Optional(a), Content::Optional(b)) => Content::Optional(a.join(b).into()).into(),
            (Content::Sequence(a), Content::Sequence(b)) if a.len() == b.len() => {
                Content::Sequence(a.iter().zip(b.iter()).map(|(a, b)| a.join(b)).collect()).into()
            }
            (Content::Sequence(_) | Content::SequenceOf(_), Content::Sequence(_) | Content::SequenceOf(_)) => {
                let common = self.items().iter().chain(other.items()).cloned().reduce(|a, b| a.join(&b));
                Content::SequenceOf(common.unwrap_or_default().into()).into()
            }
            _ => match self.elements().zip(other.elements()) {
                Some((a, b)) => {
                    bare.with_elements(a.into_iter().zip(b).map(|(a, b)| a.filter(|a| Some(a) == b.as_ref())))
                }
                None => bare,
            },
        }
    }

    /// What holds for every item, if the value is a sequence that may have one.
    pub(crate) fn item(&self) -> Option<Fact> {
        self.items().iter().cloned().reduce(|a, b| a.join(&b))
    }

    /// Facts of which one holds for each item of a sequence.
    fn items(&self) -> &[Fact] {
        match &self.content {
            Content::Sequence(items) => items,
            Content::SequenceOf(item) => std::slice::from_ref(item),
            _ => &[],
        }
    }
}
