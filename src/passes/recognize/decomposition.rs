//! The nodes that spell out one function, collected while a rule looks around its root.

use super::polynomial::{Polynomial, is_arithmetic};
use crate::ir::Operator;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Patch, Value, decline, require};
use crate::tensor::DType;

/// How many values past its root a rule tries as the function's result.
const MAX_RESULTS: usize = 10;

/// A function of `x`, as far as it has been read.
#[derive(Clone)]
pub struct Decomposition<'a> {
    /// The function's argument.
    pub x: Value<'a>,
    /// The last value that has been read.
    pub result: Value<'a>,
    nodes: Vec<Node<'a>>,
    constants: Vec<Value<'a>>,
}

impl<'a> Decomposition<'a> {
    /// Starts with nodes that lead from `x` to `result`.
    pub fn new(x: Value<'a>, result: Value<'a>, nodes: impl IntoIterator<Item = Node<'a>>) -> Decomposition<'a> {
        Decomposition { x, result, nodes: nodes.into_iter().collect(), constants: Vec::new() }
    }

    /// Starts at a unary operator, whose operand is read as a polynomial in the nearest value that has other
    /// readers too, or that is not arithmetic.
    pub fn around(root: Node<'a>) -> Match<(Decomposition<'a>, Polynomial<'a>)> {
        Decomposition::descending(root, |node| node.inputs().find(|operand| operand.scalar().is_none()))
    }

    /// As [`Decomposition::around`], where the operand can only be `a·x + b`. Nothing else need read `x` then.
    pub fn around_affine(root: Node<'a>) -> Match<(Decomposition<'a>, [f64; 2])> {
        let (decomposition, operand) = Decomposition::descending(root, affine_source)?;
        Ok((decomposition, operand.coefficients([&[1], &[]]).or_miss()?))
    }

    fn descending(
        root: Node<'a>,
        source: fn(Node<'a>) -> Option<Value<'a>>,
    ) -> Match<(Decomposition<'a>, Polynomial<'a>)> {
        let step = |value: &Value<'a>| {
            source(value.producer().filter(|&node| is_arithmetic(node) && value.sole_reader().is_some())?)
        };
        let x = std::iter::successors(root.optional(0), step).take(MAX_RESULTS).last().or_miss()?;
        let operand = Polynomial::over(root.input(0)?, &[x]).or_miss()?;
        Ok((Decomposition::new(x, root.output()?, [root]).with(&operand), operand))
    }

    /// Takes in the nodes and constants of a polynomial.
    #[must_use]
    pub fn with(mut self, polynomial: &Polynomial<'a>) -> Decomposition<'a> {
        self.nodes.extend(&polynomial.nodes);
        self.constants.extend(polynomial.widest_constant);
        self
    }

    /// Takes in one more node.
    #[must_use]
    pub fn and(mut self, node: Node<'a>) -> Decomposition<'a> {
        self.nodes.push(node);
        self
    }

    /// Takes in the polynomial that computes a later result.
    #[must_use]
    pub fn up_to(&self, result: Value<'a>, polynomial: &Polynomial<'a>) -> Decomposition<'a> {
        Decomposition { result, ..self.clone().with(polynomial) }
    }

    /// Tries the result so far and the values that arithmetic derives from it, the farthest first.
    pub fn onward<T>(&self, mut attempt: impl FnMut(Value<'a>) -> Match<T>) -> Match<T> {
        let (mut results, mut visited) = (vec![self.result], 0);
        while let Some(&value) = results.get(visited) {
            visited += 1;
            let readers = value.readers().take(MAX_RESULTS).filter(|&node| is_arithmetic(node) || node.is("Cast"));
            for next in readers.filter_map(|node| node.output_at(0)) {
                if results.len() < MAX_RESULTS && !results.contains(&next) {
                    results.push(next);
                }
            }
        }
        let mut miss = Miss::NoMatch;
        for result in results.into_iter().rev() {
            match attempt(result) {
                Ok(found) => return Ok(found),
                Err(other) => miss = miss.or(other),
            }
        }
        Err(miss)
    }

    /// Finds a later result that is made of these terms in `x` and the result so far, with coefficients that pass.
    pub fn then<const N: usize, T>(
        &self,
        terms: [&[i32]; N],
        check: impl Fn([f64; N]) -> Match<T>,
    ) -> Match<(Decomposition<'a>, T)> {
        self.onward(|result| {
            let polynomial = Polynomial::over(result, &[self.x, self.result]).or_miss()?;
            let checked = check(polynomial.coefficients(terms).or_miss()?)?;
            let whole = self.up_to(result, &polynomial);
            whole.check().map(|()| (whole, checked))
        })
    }

    /// Finds the product of `x` and the result so far.
    pub fn times_x(&self) -> Match<Decomposition<'a>> {
        Ok(self.then([&[1, 1]], |[factor]| self.expect("the product's factor", factor, 1.0))?.0)
    }

    /// Whether a coefficient is `wanted`, give or take the rounding of a few constants to the type of `x`.
    pub fn is_close(&self, found: f64, wanted: f64) -> bool {
        let precision = match self.x.fact().dtype {
            Some(DType::BF16) => 2f64.powi(-6),
            Some(DType::F16) => 2f64.powi(-9),
            Some(DType::F64) => 8.0 * f64::EPSILON,
            _ => 8.0 * f64::from(f32::EPSILON),
        };
        (found - wanted).abs() <= precision * wanted.abs()
    }

    /// Declines unless a coefficient [is close](Decomposition::is_close) to the one that defines the function.
    pub fn expect(&self, what: &str, found: f64, wanted: f64) -> Match<()> {
        require!(self.is_close(found, wanted), "{what} is {}, not {}", found as f32, wanted as f32);
        Ok(())
    }

    /// The number of nodes that have been read.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Declines if a constant adds axes to the result, or if a step on the way is needed elsewhere.
    pub fn check(&self) -> Match<()> {
        for &constant in self.constants.iter().filter(|constant| constant.fact().rank() != Some(0)) {
            require!(constant.rank()? <= self.x.rank()?, "{constant} raises the rank of {}", self.x);
        }
        for &node in &self.nodes {
            for value in node.outputs().filter(|&value| value != self.result) {
                require!(!value.is_output(), "{node} is also used as a graph output");
                if let Some(other) = value.readers().find(|reader| !self.nodes.contains(reader)) {
                    return Err(decline!("{node} is also used by {other}"));
                }
            }
        }
        Ok(())
    }

    /// Starts a patch that replaces the result, and removes all that has been read.
    pub fn patch(&self) -> Match<Patch> {
        self.check()?;
        let mut patch = self.result.producer().or_miss()?.patch();
        patch.absorb(self.nodes.iter().copied());
        Ok(patch)
    }

    /// Replaces it all by one operator on `x`.
    pub fn replace_by(&self, operator: impl Into<Operator>) -> Answer {
        let mut patch = self.patch()?;
        let result = patch.node(operator, [self.x]);
        patch.finish(result)
    }
}

/// The `x` of a node that computes `a·x + b`.
pub fn affine_source(node: Node) -> Option<Value> {
    if node.is("Neg") {
        return node.optional(0);
    }
    let [a, b] = node.operands().ok().filter(|_| is_arithmetic(node) && !node.is("Pow"))?;
    match (a.scalar(), b.scalar()) {
        (None, Some(_)) => Some(a),
        (Some(_), None) if !node.is("Div") => Some(b),
        _ => None,
    }
}
