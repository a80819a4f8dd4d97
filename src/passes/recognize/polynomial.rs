//! Reading a stretch of elementwise arithmetic as a polynomial, so that rules need not list spellings.
//!
//! `(x * 0.5) * (1 + e)`, `(x + e * x) / 2` and `x * (e * 0.5 + 0.5)` all read as `0.5·x + 0.5·x·e`.

use smallvec::{SmallVec, smallvec};

use crate::rewrite::{Node, Value};

/// No spelling of a function that we know is longer, and the bound keeps each attempt cheap.
const MAX_STEPS: usize = 24;
const MAX_TERMS: usize = 6;
const MAX_POWER: i32 = 3;

/// The most variables in one polynomial.
pub const VARIABLES: usize = 5;

/// The power of each variable in a term.
type Powers = [i32; VARIABLES];
type Terms = SmallVec<[(Powers, f64); 4]>;

/// What a rule makes of a value that the reading has reached.
pub enum Reading<'a> {
    /// It is the variable of this number.
    Variable(usize),
    /// It equals this other value, which its producer reads.
    Through(Value<'a>),
    /// It must be a number, or more arithmetic.
    Arithmetic,
}

/// A value as a sum of products of variables, with constant coefficients.
pub struct Polynomial<'a> {
    terms: Terms,
    /// The nodes that compute it from the variables.
    pub nodes: Vec<Node<'a>>,
    /// Of the constants that went into the coefficients, one of the highest rank.
    pub widest_constant: Option<Value<'a>>,
}

/// Whether a polynomial can look into the node.
pub fn is_arithmetic(node: Node) -> bool {
    ["Mul", "Add", "Div", "Sub", "Pow", "Neg", "Reciprocal"].iter().any(|name| node.is(name))
}

impl<'a> Polynomial<'a> {
    /// Reads `value` in the given variables. `None` if it depends on anything else but numbers.
    pub fn over(value: Value<'a>, variables: &[Value<'a>]) -> Option<Polynomial<'a>> {
        let position = |value| variables.iter().position(|&variable| variable == value);
        Polynomial::read(value, &mut |value| position(value).map_or(Reading::Arithmetic, Reading::Variable))
    }

    /// As [`Polynomial::over`], asking about each value on the way.
    pub fn read(value: Value<'a>, ask: &mut dyn FnMut(Value<'a>) -> Reading<'a>) -> Option<Polynomial<'a>> {
        let mut polynomial = Polynomial { terms: Terms::new(), nodes: Vec::new(), widest_constant: None };
        polynomial.terms = polynomial.expand(value, ask, &mut 0)?;
        Some(polynomial)
    }

    /// The coefficients of the terms with these powers, provided that there is no other term. Trailing powers of 0
    /// may be left out.
    pub fn coefficients<const N: usize>(&self, wanted: [&[i32]; N]) -> Option<[f64; N]> {
        let mut found = [0.0; N];
        for (powers, coefficient) in &self.terms {
            let same = |own: &&[i32]| powers.starts_with(own) && powers[own.len()..].iter().all(|&power| power == 0);
            found[wanted.iter().position(same)?] = *coefficient;
        }
        found.iter().all(|coefficient| coefficient.is_finite()).then_some(found)
    }

    fn expand(
        &mut self,
        value: Value<'a>,
        ask: &mut dyn FnMut(Value<'a>) -> Reading<'a>,
        steps: &mut usize,
    ) -> Option<Terms> {
        let through = match ask(value) {
            Reading::Variable(index) => return Some(smallvec![(std::array::from_fn(|i| (i == index).into()), 1.0)]),
            Reading::Through(source) => Some(source),
            Reading::Arithmetic => None,
        };
        if let Some(number) = self.number(value) {
            return Some(constant(number));
        }
        *steps += 1;
        let node =
            value.producer().filter(|&node| *steps <= MAX_STEPS && (through.is_some() || is_arithmetic(node)))?;
        if !self.nodes.contains(&node) {
            self.nodes.push(node);
        }
        let first = self.expand(through.or(node.optional(0))?, ask, steps)?;
        match node.op().op_type.as_str() {
            _ if through.is_some() => Some(first),
            "Neg" => product(&first, &constant(-1.0)),
            "Reciprocal" => inverse(&first),
            "Pow" => power(&first, self.number(node.optional(1)?)?),
            binary => {
                let second = self.expand(node.optional(1)?, ask, steps)?;
                match binary {
                    "Add" => sum(first.into_iter().chain(second)),
                    "Sub" => sum(first.into_iter().chain(product(&second, &constant(-1.0))?)),
                    "Mul" => product(&first, &second),
                    _ => product(&first, &inverse(&second)?),
                }
            }
        }
    }

    fn number(&mut self, value: Value<'a>) -> Option<f64> {
        let number = value.scalar()?;
        if self.widest_constant.is_none_or(|widest| widest.fact().rank() < value.fact().rank()) {
            self.widest_constant = Some(value);
        }
        Some(number)
    }
}

fn constant(number: f64) -> Terms {
    smallvec![(Powers::default(), number)]
}

fn sum(terms: impl IntoIterator<Item = (Powers, f64)>) -> Option<Terms> {
    let mut collected = Terms::new();
    for (powers, coefficient) in terms {
        match collected.iter_mut().find(|(known, _)| *known == powers) {
            Some((_, total)) => *total += coefficient,
            None => collected.push((powers, coefficient)),
        }
    }
    let is_small = |(powers, _): &(Powers, f64)| powers.iter().all(|power| power.abs() <= MAX_POWER);
    (collected.len() <= MAX_TERMS && collected.iter().all(is_small)).then_some(collected)
}

fn product(a: &Terms, b: &Terms) -> Option<Terms> {
    sum(a.iter().flat_map(|(p, c)| b.iter().map(move |(q, d)| (std::array::from_fn(|i| p[i] + q[i]), c * d))))
}

fn inverse(terms: &Terms) -> Option<Terms> {
    let [(powers, coefficient)] = terms[..] else { return None };
    Some(smallvec![(powers.map(|power| -power), coefficient.recip())])
}

fn power(base: &Terms, exponent: f64) -> Option<Terms> {
    let times = (1..=MAX_POWER).find(|&times| f64::from(times) == exponent.abs())?;
    let raised = (1..times).try_fold(base.clone(), |raised, _| product(&raised, base))?;
    if exponent < 0.0 { inverse(&raised) } else { Some(raised) }
}
