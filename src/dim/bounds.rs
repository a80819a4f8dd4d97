//! What can be proved about the value of an expression, whatever the sizes are.

use super::{Atom, Dim, MAX_SIZE, Repr, Term};

/// How many atoms one proof may open up.
const PROOF_FUEL: u32 = 12;

/// Bounds beyond this magnitude count as infinite, which keeps their products within `i128`.
const FINITE: i128 = 1 << 63;
const INFINITY: i128 = i128::MAX;

/// Inclusive bounds on a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Interval {
    low: i128,
    high: i128,
}

impl Interval {
    const ANY: Interval = Interval { low: -INFINITY, high: INFINITY };

    fn new(low: i128, high: i128) -> Interval {
        Interval {
            low: if low < -FINITE { -INFINITY } else { low.min(FINITE) },
            high: if high > FINITE { INFINITY } else { high.max(-FINITE) },
        }
    }

    fn point(value: i64) -> Interval {
        Interval { low: value.into(), high: value.into() }
    }

    pub(super) fn of_sum(terms: &[Term], constant: i64) -> Interval {
        let of_term = |term: &Term| {
            term.factors.iter().map(Interval::of_atom).fold(Interval::point(term.coefficient), Interval::times)
        };
        terms.iter().map(of_term).fold(Interval::point(constant), Interval::plus)
    }

    fn of_atom(atom: &Atom) -> Interval {
        let combine = |low: fn(i128, i128) -> i128, high: fn(i128, i128) -> i128| {
            let pair = |a: Interval, b: Interval| Interval { low: low(a.low, b.low), high: high(a.high, b.high) };
            atom.operands().map(Dim::interval).reduce(pair).unwrap_or(Interval::ANY)
        };
        match atom {
            Atom::Symbol(_) => Interval::new(0, MAX_SIZE.into()),
            Atom::Opaque(_) => Interval::ANY,
            Atom::Min(_) => combine(i128::min, i128::min),
            Atom::Max(_) => combine(i128::max, i128::max),
            Atom::Broadcast(_) => combine(i128::min, i128::max),
            Atom::FloorDiv(dividend, divisor) => match (dividend.interval(), divisor.as_int()) {
                (range, Some(divisor @ 1..)) => range.floor_div(divisor),
                (range, _) if divisor.interval().low >= 0 => Interval::new(range.low.min(0), range.high.max(0)),
                _ => Interval::ANY,
            },
        }
    }

    fn plus(self, other: Interval) -> Interval {
        Interval::new(self.low.saturating_add(other.low), self.high.saturating_add(other.high))
    }

    fn times(self, other: Interval) -> Interval {
        let corners = [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)];
        let [a, b, c, d] = corners.map(|(left, right)| left.saturating_mul(right));
        Interval::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }

    /// Divides by a positive constant.
    pub(super) fn floor_div(self, divisor: i64) -> Interval {
        let divide = |bound: i128| if bound.abs() == INFINITY { bound } else { bound.div_euclid(divisor.into()) };
        Interval { low: divide(self.low), high: divide(self.high) }
    }

    pub(super) fn single_value(self) -> Option<i64> {
        i64::try_from(self.low).ok().filter(|_| self.low == self.high)
    }
}

impl Dim {
    /// A value that the expression never falls below.
    pub fn lower_bound(&self) -> Option<i64> {
        self.least(&mut { PROOF_FUEL }).try_into().ok()
    }

    /// A value that the expression never exceeds.
    pub fn upper_bound(&self) -> Option<i64> {
        self.interval().high.min(-(-self).least(&mut { PROOF_FUEL })).try_into().ok()
    }

    /// Whether the value is provably at least 0.
    pub fn is_non_negative(&self) -> bool {
        Dim::ZERO.is_at_most(self)
    }

    /// `self <= other`, if that is the same for all sizes and can be proved.
    pub fn known_le(&self, other: &Dim) -> Option<bool> {
        if self.is_at_most(other) { Some(true) } else { other.is_below(self).then_some(false) }
    }

    /// `self < other`, if that is the same for all sizes and can be proved.
    pub fn known_lt(&self, other: &Dim) -> Option<bool> {
        other.known_le(self).map(|holds| !holds)
    }

    /// `self >= other`, if that is the same for all sizes and can be proved.
    pub fn known_ge(&self, other: &Dim) -> Option<bool> {
        other.known_le(self)
    }

    /// `self > other`, if that is the same for all sizes and can be proved.
    pub fn known_gt(&self, other: &Dim) -> Option<bool> {
        other.known_lt(self)
    }

    /// `self == other`, if that is the same for all sizes and can be proved.
    pub fn known_eq(&self, other: &Dim) -> Option<bool> {
        if self == other { Some(true) } else { (self.is_below(other) || other.is_below(self)).then_some(false) }
    }

    pub(super) fn interval(&self) -> Interval {
        match &self.0 {
            Repr::Int(value) => Interval::point(*value),
            Repr::Polynomial(polynomial) => polynomial.interval,
        }
    }

    pub(super) fn is_at_most(&self, other: &Dim) -> bool {
        self.trails_by(other, 0)
    }

    fn is_below(&self, other: &Dim) -> bool {
        self.trails_by(other, 1)
    }

    /// Whether `self + gap <= other` can be proved.
    fn trails_by(&self, other: &Dim, gap: i128) -> bool {
        self.interval().high.saturating_add(gap) <= other.interval().low
            || (other - self).least(&mut { PROOF_FUEL }) >= gap
    }

    /// A lower bound. Intervals alone miss that `n - min(n, 4)` is not negative, since they forget that both `n` are
    /// one number. So this opens one atom up, and bounds what is left after like terms have cancelled.
    fn least(&self, fuel: &mut u32) -> i128 {
        let plain = self.interval().low;
        let can_open = |atom: &&Atom| !matches!(atom, Atom::Symbol(_) | Atom::Opaque(_));
        let candidates = self.terms().iter().filter_map(|term| Some((term, term.sole_factor().filter(can_open)?)));
        let Some((term, atom)) = candidates.max_by_key(|(_, atom)| atom.weight()).filter(|_| *fuel > 0) else {
            return plain;
        };
        *fuel -= 1;
        let scale = term.coefficient;
        let rest = self - atom.to_dim() * scale;
        let opened = match (atom, scale > 0) {
            (Atom::FloorDiv(dividend, divisor), is_added) => divisor.as_int().and_then(|divisor| {
                // divisor * atom lies between dividend - (divisor - 1) and dividend.
                let slack = if is_added { divisor - 1 } else { 0 };
                let scaled = (rest * divisor + (dividend - slack) * scale).least(fuel);
                (scaled != -INFINITY).then(|| -(-scaled).div_euclid(divisor.into()))
            }),
            // Each operand gives a bound.
            (Atom::Max(_), true) | (Atom::Min(_), false) => {
                atom.operands().map(|operand| (&rest + operand * scale).least(fuel)).max()
            }
            // The atom is one of its operands.
            _ => atom.operands().map(|operand| (&rest + operand * scale).least(fuel)).min(),
        };
        opened.map_or(plain, |opened| opened.max(plain))
    }
}
