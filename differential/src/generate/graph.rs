//! The graph under construction: its scopes, and the values that later nodes may read.

use std::cell::RefCell;
use std::fmt;
use std::ops::Deref;

use graphwright::check::Tensors;
use graphwright::tensor::DType;

use super::chance::Chance;
use super::size::{Shape, Size};

/// The newest opset that ONNX Runtime loads.
const NEWEST_OPSET: i64 = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    /// An optional input that is left out.
    Absent,
    /// An input or initializer of the main graph.
    Global(usize),
    /// Any other value. The two branches of an If use the same numbers.
    Local(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub name: Name,
    pub dtype: DType,
    pub shape: Shape,
    /// Whether no rounding went into it, so that any right engine gives a comparison or Floor the same number.
    pub exact: bool,
}

impl Value {
    pub const ABSENT: Value = Value { name: Name::Absent, dtype: DType::F32, shape: Shape::SCALAR, exact: true };

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The size of the last axis, or 1 for a scalar.
    pub fn last(&self) -> Size {
        self.shape.last().copied().unwrap_or(Size::ONE)
    }

    /// Whether it has elements in both runs.
    pub fn is_filled(&self) -> bool {
        self.shape.iter().all(|size| size.least() > 0)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            Name::Absent => write!(f, "\"\""),
            Name::Global(number) => write!(f, "g{number}"),
            Name::Local(number) => write!(f, "v{number}"),
        }
    }
}

/// The main graph, a subgraph or the body of a function.
#[derive(Clone, Default)]
pub struct Scope {
    pub nodes: Vec<String>,
    /// Initializers, and types of intermediate values.
    pub declarations: Vec<String>,
    /// The values that motifs may take as their data.
    pub pool: Vec<Value>,
    /// The constants that may be shared.
    pub weights: Vec<Value>,
    /// The values that its nodes read, in subgraphs too.
    pub reads: Vec<Value>,
    pub is_function: bool,
}

/// All that a motif changes.
#[derive(Clone, Default)]
pub struct State {
    /// The open scopes, the main graph first.
    pub scopes: Vec<Scope>,
    pub inputs: Vec<String>,
    pub feeds: [Tensors; 2],
    pub functions: Vec<String>,
    /// The declarations of the sequences that the main graph returns.
    pub containers: Vec<String>,
    pub globals: usize,
    pub locals: usize,
    pub nodes: usize,
    pub is_spoilt: bool,
}

impl State {
    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the main graph stays open")
    }
}

/// Methods take `&self`, so that motifs can nest their calls as the nodes nest.
pub struct Graph {
    chance: Chance,
    pub opset: i64,
    pub ir_version: i64,
    /// The type that most of the graph computes in.
    pub float: DType,
    /// Whether its numbers include NaN, infinities and negative zeros.
    pub has_specials: bool,
    /// The dynamic sizes that its inputs draw on.
    pub symbols: Vec<Size>,
    pub state: RefCell<State>,
}

impl Deref for Graph {
    type Target = Chance;

    fn deref(&self) -> &Chance {
        &self.chance
    }
}

impl Graph {
    pub fn new(seed: u64) -> Graph {
        let chance = Chance::new(seed);
        let opset =
            if chance.coin() { chance.range(7..=NEWEST_OPSET) } else { chance.pick(&[11, 13, 17, 18, 21, 23, 24]) };
        let symbol =
            |_| Size(chance.mostly(chance.pick(&[[1, 3], [2, 3], [3, 1], [2, 4], [4, 2], [1, 2], [5, 3]]), &[[0, 2]]));
        Graph {
            opset,
            ir_version: match opset {
                ..=8 => chance.pick(&[3, 4, 8]),
                9..=18 => 8,
                19..=22 => 10,
                23 => 11,
                _ => 13,
            },
            float: if chance.percent(78) { DType::F32 } else { chance.pick(&[DType::F16, DType::F64]) },
            has_specials: chance.percent(8),
            symbols: (0..chance.pick(&[0, 1, 2, 2, 3])).map(symbol).collect(),
            state: RefCell::new(State { scopes: vec![Scope::default()], ..State::default() }),
            chance,
        }
    }

    pub fn node_count(&self) -> usize {
        self.state.borrow().nodes
    }

    /// The number of scopes around the one that is being written.
    pub fn depth(&self) -> usize {
        self.state.borrow().scopes.len() - 1
    }

    /// Unless `condition` holds, the running attempt will be taken back.
    pub fn require(&self, condition: bool) {
        self.state.borrow_mut().is_spoilt |= !condition;
    }

    /// Keeps what `build` adds only if it has a result, and all that it requires holds.
    pub fn attempt<T>(&self, build: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.state.borrow().clone();
        self.state.borrow_mut().is_spoilt = false;
        let result = build().filter(|_| !self.state.borrow().is_spoilt);
        self.require(!before.is_spoilt);
        if result.is_none() {
            self.state.replace(before);
        }
        result
    }

    /// Keeps the values that `build` makes from other motifs, which huge numbers would make ill-conditioned.
    pub fn hidden<T>(&self, build: impl FnOnce() -> T) -> T {
        let before: Vec<usize> = self.state.borrow().scopes.iter().map(|scope| scope.pool.len()).collect();
        let result = build();
        for (scope, length) in self.state.borrow_mut().scopes.iter_mut().zip(before) {
            scope.pool.truncate(length);
        }
        result
    }

    /// Lets later motifs take `value` as their data.
    pub fn offer(&self, value: Value) -> Value {
        let mut state = self.state.borrow_mut();
        let home = if matches!(value.name, Name::Global(_)) { &mut state.scopes[0] } else { state.scope() };
        home.pool.push(value);
        value
    }

    /// A value in scope that `fits`, most often the latest.
    pub fn find(&self, fits: impl Fn(&Value) -> bool) -> Option<Value> {
        let state = self.state.borrow();
        let mut found = state.scopes.iter().flat_map(|scope| &scope.pool).copied().filter(fits);
        if self.percent(70) { found.next_back() } else { self.any(found) }
    }

    pub fn local(&self, dtype: DType, shape: &[Size], exact: bool) -> Value {
        let mut state = self.state.borrow_mut();
        state.locals += 1;
        Value { name: Name::Local(state.locals), dtype, shape: Shape::new(shape), exact }
    }

    pub fn global(&self, dtype: DType, shape: &[Size]) -> Value {
        let mut state = self.state.borrow_mut();
        state.globals += 1;
        Value { name: Name::Global(state.globals), dtype, shape: Shape::new(shape), exact: true }
    }

    /// Runs `build` in a scope of its own, and gives that scope with the result.
    pub fn nested<T>(&self, is_function: bool, build: impl FnOnce() -> Option<T>) -> Option<(Scope, T)> {
        self.state.borrow_mut().scopes.push(Scope { is_function, ..Scope::default() });
        let result = build();
        self.state.borrow_mut().scopes.pop().zip(result)
    }
}
