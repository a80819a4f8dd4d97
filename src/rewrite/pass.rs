//! A pass: a name, a promise about its results, and its rules.

use super::{Answer, Node, Value};
use crate::ops::Class;

/// A named group of rules that users can run alone or skip.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pass {
    /// The name on the command line, and of its folder of golden cases.
    pub name: &'static str,
    /// What it does, in one line.
    pub summary: &'static str,
    /// Whether results keep every bit, NaN payloads aside. Otherwise they may round differently.
    pub exact: bool,
    /// Whether it writes standard ONNX only. The driver holds it to that.
    pub portable: bool,
    /// The rules, tried in order.
    pub rules: &'static [Rule],
}

impl Pass {
    /// A pass that changes no bit of any result.
    pub const fn exact(name: &'static str, summary: &'static str, rules: &'static [Rule]) -> Pass {
        Pass { name, summary, exact: true, portable: true, rules }
    }

    /// A pass whose results are equal in real arithmetic, but may round differently.
    pub const fn rounding(name: &'static str, summary: &'static str, rules: &'static [Rule]) -> Pass {
        Pass { exact: false, ..Pass::exact(name, summary, rules) }
    }

    /// Allows operators that only ONNX Runtime defines.
    #[must_use]
    pub const fn for_onnx_runtime(self) -> Pass {
        Pass { portable: false, ..self }
    }
}

/// The nodes that a rule is asked about. A pattern's root is usually its last node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Roots {
    /// These operators, named as for [`Operator::new`](crate::ir::Operator::new).
    Named(&'static [&'static str]),
    /// Every operator of a class.
    Class(Class),
    /// Every node, also of an unknown operator.
    Any,
}

pub(super) type NodeRule = Box<dyn FnMut(Node) -> Answer>;
pub(super) type ConstantRule = Box<dyn FnMut(Value) -> Answer>;

/// One pattern and its rewrite.
#[derive(Clone, Copy, Debug)]
pub struct Rule(pub(super) Kind);

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Plain(Roots, fn(Node) -> Answer),
    Remembering(Roots, fn() -> NodeRule),
    OnConstants(fn() -> ConstantRule),
}

impl Rule {
    /// A rule rooted at the named operators.
    pub const fn on(operators: &'static [&'static str], rule: fn(Node) -> Answer) -> Rule {
        Rule::new(Roots::Named(operators), rule)
    }

    /// A rule with any kind of roots.
    pub const fn new(roots: Roots, rule: fn(Node) -> Answer) -> Rule {
        Rule(Kind::Plain(roots, rule))
    }

    /// A rule that remembers earlier nodes. `start` is called before each sweep over the graph; what the
    /// rule remembers may have been edited or removed since, so it must check again before relying on it.
    pub const fn remembering(roots: Roots, start: fn() -> NodeRule) -> Rule {
        Rule(Kind::Remembering(roots, start))
    }

    /// As [`Rule::remembering`], but asked about each constant initializer.
    pub const fn on_constants(start: fn() -> ConstantRule) -> Rule {
        Rule(Kind::OnConstants(start))
    }
}
