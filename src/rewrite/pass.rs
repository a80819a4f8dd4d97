//! A pass: a name, a promise about its results, and its rules.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::level::Level;
use super::{Answer, Node, Value};
use crate::ops::{Class, Trait};

/// A named group of rules that users can run alone or skip.
///
/// [`Pass::exact`] and [`Pass::rounding`] make one in a `const`. [`Pass::new`] makes one at run time:
///
/// ```
/// use graphwright::rewrite::{Pass, matching};
///
/// let limit = 6.0;
/// let pass = Pass::new(format!("drop-min-{limit}"), "Trusts the input to stay below a limit")
///     .with_rule(["Min"], move |min| {
///         let [x, bound] = min.operands()?;
///         matching!(bound.scalar() == Some(limit));
///         min.forward(x)
///     });
/// let mut options = graphwright::passes::Options::default();
/// options.custom.push(pass);
/// ```
#[derive(Clone, Debug)]
pub struct Pass {
    name: Cow<'static, str>,
    summary: Cow<'static, str>,
    exact: bool,
    portable: bool,
    alternative: bool,
    /// The level that lists a built-in pass. A pass of the caller's own has none.
    pub(super) listed_at: Option<Level>,
    /// Tried in order, and ahead of the closures.
    pub(super) rules: &'static [Rule],
    pub(super) closures: Vec<Closure>,
}

impl Pass {
    /// A pass that changes no bit of any result.
    pub const fn exact(name: &'static str, summary: &'static str, rules: &'static [Rule]) -> Pass {
        Pass::rounding(name, summary, rules).keeping_every_bit()
    }

    /// A pass whose results are equal in real arithmetic, but may round differently.
    pub const fn rounding(name: &'static str, summary: &'static str, rules: &'static [Rule]) -> Pass {
        let (name, summary) = (Cow::Borrowed(name), Cow::Borrowed(summary));
        Pass {
            name,
            summary,
            exact: false,
            portable: true,
            alternative: false,
            listed_at: None,
            rules,
            closures: Vec::new(),
        }
    }

    /// A [rounding](Pass::rounding) pass with no rules yet.
    pub fn new(name: impl Into<String>, summary: impl Into<String>) -> Pass {
        Pass { name: name.into().into(), summary: summary.into().into(), ..Pass::rounding("", "", &[]) }
    }

    /// Adds a rule rooted at the named operators, or at every node if none is named. Bisection and reports replay
    /// a run, so the rule must give the same answer whenever it is asked the same.
    #[must_use]
    pub fn with_rule<S: Into<String>>(
        mut self,
        operators: impl IntoIterator<Item = S>,
        rule: impl Fn(Node) -> Answer + Send + Sync + 'static,
    ) -> Pass {
        self.closures.push(Closure { roots: operators.into_iter().map(Into::into).collect(), rule: Arc::new(rule) });
        self
    }

    /// Promises that no bit of any result changes.
    #[must_use]
    pub const fn keeping_every_bit(mut self) -> Pass {
        self.exact = true;
        self
    }

    /// Allows operators that ONNX does not define: ONNX Runtime's, and those of a domain of your own.
    #[must_use]
    pub const fn for_onnx_runtime(mut self) -> Pass {
        self.portable = false;
        self
    }

    /// Marks the pass as a built-in one, which the driver holds to the promises of its level.
    pub(crate) fn built_in(self, level: Level) -> Pass {
        Pass { listed_at: Some(level), ..self }
    }

    /// Says that the rules offer other forms, which are applied only if they are chosen.
    pub(crate) const fn offering_alternatives(mut self) -> Pass {
        self.alternative = true;
        self
    }

    /// Whether it runs only where [tuning](crate::tune) has chosen it, or where it is asked for by name.
    pub fn is_alternative(&self) -> bool {
        self.alternative
    }

    /// The name on the command line, and of its folder of golden cases.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does, in one line.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// Whether results keep every bit, NaN payloads aside. Otherwise they may round differently.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// Whether it writes standard ONNX only. The driver holds it to that.
    pub fn is_portable(&self) -> bool {
        self.portable
    }

    /// The number of its rules, which [`Rewrite::rule`](super::Rewrite::rule) counts through.
    pub fn rule_count(&self) -> usize {
        self.rules.len() + self.closures.len()
    }
}

/// A rule made at run time. A [`Rule`] cannot hold one, since a `const` cannot borrow what needs dropping.
#[derive(Clone)]
pub(super) struct Closure {
    pub roots: Vec<String>,
    pub rule: Arc<dyn Fn(Node) -> Answer + Send + Sync>,
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Closure").field("roots", &self.roots).finish_non_exhaustive()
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

pub(super) type NodeRule<'p> = Box<dyn FnMut(Node) -> Answer + 'p>;
pub(super) type ConstantRule = Box<dyn FnMut(Value) -> Answer>;

/// One pattern and its rewrite.
#[derive(Clone, Copy, Debug)]
pub struct Rule(pub(super) Kind);

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Plain(Roots, fn(Node) -> Answer),
    WithTrait(Trait, fn(Node) -> Answer),
    Remembering(Roots, fn() -> NodeRule<'static>),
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

    /// A rule rooted at every operator that has a trait.
    pub(crate) const fn on_trait(wanted: Trait, rule: fn(Node) -> Answer) -> Rule {
        Rule(Kind::WithTrait(wanted, rule))
    }

    /// A rule that remembers earlier nodes. `start` is called before each sweep over the graph; what the
    /// rule remembers may have been edited or removed since, so it must check again before relying on it.
    pub(crate) const fn remembering(roots: Roots, start: fn() -> NodeRule<'static>) -> Rule {
        Rule(Kind::Remembering(roots, start))
    }

    /// As [`Rule::remembering`], but asked about each constant initializer.
    pub(crate) const fn on_constants(start: fn() -> ConstantRule) -> Rule {
        Rule(Kind::OnConstants(start))
    }
}
