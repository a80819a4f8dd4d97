//! Alternatives: rewrites that are faster in some runtimes and at some sizes, and so wait until they are chosen.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Match, Node, OrMiss, Pass};
use crate::dim::Dim;
use crate::ir::{AttrValue, NodeId, Operator};
use crate::ops::Fact;

/// The layer of a choice that holds for every node.
pub(crate) const EVERY_LAYER: &str = "*";

/// The form of a choice that leaves its pass out.
const OFF: &str = "off";

/// Which alternatives to apply, and which passes to leave out. [Tuning](crate::tune) finds them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Choices(pub(crate) BTreeSet<Choice>);

/// One form for all layers that are alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Choice {
    pub pass: String,
    /// The operator, with the attributes and fixed sizes that decide its speed.
    pub layer: String,
    pub form: String,
}

impl Choice {
    pub fn everywhere(pass: &str, form: &str) -> Choice {
        Choice { pass: pass.into(), layer: EVERY_LAYER.into(), form: form.into() }
    }

    pub fn leaving_out(pass: &str) -> Choice {
        Choice::everywhere(pass, OFF)
    }

    pub fn leaves_out(&self) -> bool {
        self.form == OFF
    }
}

impl Choices {
    /// Gives every node that a pass of alternatives can rewrite the form of this name, without timing it.
    pub fn everywhere(pass: &str, form: &str) -> Choices {
        Choices([Choice::everywhere(pass, form)].into())
    }

    pub(crate) fn name(&self, pass: &Pass) -> bool {
        self.0.iter().any(|choice| choice.pass == pass.name())
    }

    pub(crate) fn leave_out(&self, pass: &Pass) -> bool {
        self.0.iter().any(|choice| choice.pass == pass.name() && choice.leaves_out())
    }

    pub(crate) fn select(&self, choice: &Choice) -> bool {
        self.0.contains(choice) || self.0.contains(&Choice::everywhere(&choice.pass, &choice.form))
    }
}

/// What a run does with the passes of alternatives.
#[derive(Clone, Debug)]
pub(crate) enum Alternatives {
    /// It applies the choices. Any other pass runs only if the user names it, and takes its first form.
    Chosen(Choices),
    /// It applies the choices, and asks every pass of alternatives what else it has to offer.
    Surveyed(Choices),
}

impl Default for Alternatives {
    fn default() -> Alternatives {
        Alternatives::Chosen(Choices::default())
    }
}

impl Alternatives {
    pub fn is_survey(&self) -> bool {
        matches!(self, Alternatives::Surveyed(_))
    }

    fn take(&self, pass: &Pass, choice: &Choice) -> bool {
        match self {
            Alternatives::Chosen(choices) => choices.select(choice) || !choices.name(pass),
            Alternatives::Surveyed(choices) => choices.select(choice),
        }
    }
}

/// A form that a rule could give to a node, with all that it takes to time the node by itself.
#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub choice: Choice,
    pub node: NodeId,
    pub op: Operator,
    pub operands: Vec<Option<Fact>>,
}

/// The offers so far. A rule is asked about a node in every sweep, and each offer counts once.
pub(super) type Offers = RefCell<IndexMap<(NodeId, Choice), Offer>>;

/// One way to write a node.
pub(crate) struct Form<T> {
    pub form: T,
    /// Whether its cost gives it a chance. Tuning does not time the others.
    pub is_promising: bool,
}

impl Node<'_> {
    /// Offers forms for this node and those like it, and returns the one that is chosen.
    pub(crate) fn choose<T: Display>(self, pass: &Pass, forms: impl IntoIterator<Item = Form<T>>) -> Match<T> {
        self.choose_for(&layer_of(self), pass, forms)
    }

    /// As [`Node::choose`], for a rule with a single form.
    pub(crate) fn offer(self, pass: &Pass, form: &str, is_promising: bool) -> Match<()> {
        self.choose(pass, [Form { form, is_promising }]).map(drop)
    }

    /// As [`Node::choose`], for nodes that stand or fall together under the name of one layer.
    pub(crate) fn choose_for<T: Display>(
        self,
        layer: &str,
        pass: &Pass,
        forms: impl IntoIterator<Item = Form<T>>,
    ) -> Match<T> {
        let alternatives = &self.settings().alternatives;
        let mut chosen = None;
        for Form { form, is_promising } in forms {
            let choice = Choice { pass: pass.name().into(), layer: layer.into(), form: form.to_string() };
            let is_chosen = alternatives.take(pass, &choice);
            if is_chosen || (is_promising && alternatives.is_survey()) {
                let operands = self.input_slots().iter().map(|slot| slot.map(|id| self.value(id).fact().clone()));
                let offer = Offer { choice, node: self.id, op: self.op().clone(), operands: operands.collect() };
                self.context.offers.borrow_mut().entry((self.id, offer.choice.clone())).or_insert(offer);
            }
            chosen = chosen.or(is_chosen.then_some(form));
        }
        chosen.or_miss()
    }

    /// Whether a pass of alternatives is at work, and not just asked what it has to offer.
    pub(crate) fn applies(self, pass: &Pass) -> bool {
        match &self.settings().alternatives {
            Alternatives::Chosen(_) => true,
            Alternatives::Surveyed(choices) => choices.name(pass),
        }
    }
}

/// A dynamic size shows as `?`, since its formula can change with the forms of the layers before it.
fn layer_of(node: Node) -> String {
    let size = |size: &Dim| size.as_int().map_or("?".into(), |size| size.to_string());
    let shape = |fact: &Fact| match fact.shape.as_deref() {
        Some([]) => "scalar".into(),
        Some(shape) => shape.iter().map(size).collect::<Vec<_>>().join("x"),
        None => "unknown".to_owned(),
    };
    let operands: Vec<String> = node.inputs().take(2).map(|value| shape(value.fact())).collect();
    let mut layer = format!("{} {}", node.op(), operands.join(" "));
    for name in ["group", "strides", "dilations"] {
        let _ = match node.op().attributes.get(name) {
            Some(AttrValue::Int(value @ 2..)) => write!(layer, " {name}={value}"),
            Some(AttrValue::Ints(values)) if values.iter().any(|&value| value > 1) => {
                write!(layer, " {name}={}", values.iter().map(i64::to_string).collect::<Vec<_>>().join("x"))
            }
            _ => Ok(()),
        };
    }
    layer
}
