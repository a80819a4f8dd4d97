use proptest::prelude::*;

use super::*;

/// An expression tree, evaluated directly as the reference.
#[derive(Clone, Debug)]
enum Expr {
    Int(i64),
    Size(u32),
    Binary(Operator, Box<Expr>, Box<Expr>),
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Sub,
    Mul,
    FloorDiv,
    Min,
    Max,
    Broadcast,
}

impl Expr {
    fn symbolic(&self) -> Dim {
        let (operator, a, b) = match self {
            Expr::Int(value) => return (*value).into(),
            Expr::Size(id) => return Dim::fresh(*id),
            Expr::Binary(operator, a, b) => (operator, a.symbolic(), b.symbolic()),
        };
        match operator {
            Operator::Add => a + b,
            Operator::Sub => a - b,
            Operator::Mul => a * b,
            Operator::FloorDiv => a.floor_div(&b),
            Operator::Min => a.min_with(&b),
            Operator::Max => a.max_with(&b),
            Operator::Broadcast => a.broadcast(&b).unwrap_or_else(Dim::opaque),
        }
    }

    fn concrete(&self, sizes: &[i64; 3]) -> Option<i64> {
        let (operator, a, b) = match self {
            Expr::Int(value) => return Some(*value),
            Expr::Size(id) => return Some(sizes[*id as usize]),
            Expr::Binary(operator, a, b) => (operator, a.concrete(sizes)?, b.concrete(sizes)?),
        };
        match operator {
            Operator::Add => a.checked_add(b),
            Operator::Sub => a.checked_sub(b),
            Operator::Mul => a.checked_mul(b),
            Operator::FloorDiv => Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0))),
            Operator::Min => Some(a.min(b)),
            Operator::Max => Some(a.max(b)),
            Operator::Broadcast if a < 0 || b < 0 => None,
            Operator::Broadcast if a == 1 => Some(b),
            Operator::Broadcast => (b == 1 || a == b).then_some(a),
        }
    }
}

fn expressions(constants: impl Strategy<Value = i64> + 'static) -> impl Strategy<Value = Expr> {
    use Operator::*;
    let leaf = prop_oneof![constants.prop_map(Expr::Int), (0..3u32).prop_map(Expr::Size)];
    leaf.prop_recursive(5, 24, 2, |inner| {
        (prop::sample::select(&[Add, Sub, Mul, FloorDiv, Min, Max, Broadcast][..]), inner.clone(), inner)
            .prop_map(|(operator, a, b)| Expr::Binary(operator, a.into(), b.into()))
    })
}

fn extremes() -> impl Strategy<Value = i64> {
    prop::sample::select(&[i64::MIN, i64::MIN + 1, -1, 0, 2, 1 << 32, MAX_SIZE, i64::MAX - 1, i64::MAX][..])
}

fn sizes() -> impl Strategy<Value = [i64; 3]> {
    prop::array::uniform3(prop_oneof![0..3i64, 0..40i64])
}

fn evaluate(dim: &Dim, sizes: &[i64; 3]) -> Option<i64> {
    dim.evaluate(&|symbol| match symbol {
        Symbol::Fresh(id) => Some(sizes[*id as usize]),
        Symbol::Named(_) => None,
    })
}

fn assert_bounds(dim: &Dim, value: i64) {
    assert!(dim.lower_bound().is_none_or(|bound| bound <= value), "{dim} is {value}");
    assert!(dim.upper_bound().is_none_or(|bound| bound >= value), "{dim} is {value}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn simplifying_keeps_the_value(expr in expressions(-4..9i64), sizes in sizes()) {
        let dim = expr.symbolic();
        if let Some(value) = expr.concrete(&sizes) {
            assert_bounds(&dim, value);
            prop_assert!(dim.is_opaque() || evaluate(&dim, &sizes) == Some(value), "{} is not {}", dim, value);
        }
    }

    #[test]
    fn overflow_gives_no_wrong_answer(expr in expressions(extremes()), sizes in sizes()) {
        let dim = expr.symbolic();
        if let Some(value) = expr.concrete(&sizes) {
            assert_bounds(&dim, value);
            prop_assert!(evaluate(&dim, &sizes).is_none_or(|found| found == value));
        }
    }

    #[test]
    fn proved_comparisons_hold(a in expressions(-4..9i64), b in expressions(-4..9i64), sizes in sizes()) {
        if let (Some(x), Some(y)) = (a.concrete(&sizes), b.concrete(&sizes)) {
            let (a, b) = (a.symbolic(), b.symbolic());
            prop_assert_ne!(a.known_le(&b), Some(x > y));
            prop_assert_ne!(a.known_lt(&b), Some(x >= y));
            prop_assert_ne!(a.known_eq(&b), Some(x != y));
        }
    }

    #[test]
    fn exact_division_undoes_a_product(a in expressions(-4..9i64), b in expressions(-4..9i64)) {
        let (a, b) = (a.symbolic(), b.symbolic());
        let product = &a * &b;
        if b != 0 && product.weight() < MAX_WEIGHT / 2 && !product.is_opaque() {
            prop_assert_eq!(product.exact_div(&b), Some(a));
        }
    }
}

#[test]
fn equal_sizes_have_one_form() {
    let (n, m) = (Dim::named("n"), Dim::named("m"));
    let halved = |size: &Dim| (size - 1).floor_div(&2.into()) + 1;
    assert_eq!((&n + &m) * (&n - &m), &n * &n - &m * &m);
    assert_eq!(halved(&halved(&n)), n.ceil_div(&4.into()));
    assert_eq!((&n * 6 + 3).floor_div(&4.into()), (&n * 3 + 1).floor_div(&2.into()));
    let cropped = |size: &Dim| (size - 1).max_with(&Dim::ZERO);
    assert_eq!(cropped(&cropped(&n)), (&n - 2).max_with(&Dim::ZERO));
    assert_eq!(n.min_with(&i64::MAX.into()), n);
    assert_eq!(n.min_with(&5.into()).min_with(&3.into()), n.min_with(&3.into()));
    assert_eq!((&n - n.floor_div(&2.into())).max_with(&Dim::ZERO), &n - n.floor_div(&2.into()));
    assert_eq!((&n - 1).max_with(&Dim::ZERO).min_with(&n), (&n - 1).max_with(&Dim::ZERO));
}

#[test]
fn broadcast_resolves_only_what_is_certain() {
    let (n, m) = (Dim::named("n"), Dim::named("m"));
    let both = n.broadcast(&m).unwrap();
    assert_eq!(both.to_string(), "broadcast(m, n)");
    assert_eq!(both.broadcast(&n), Some(both));
    assert_eq!(n.broadcast(&n.min_with(&512.into())), Some(n.clone()));
    assert_eq!(n.broadcast(&0.into()), Some(Dim::ZERO));
    assert_eq!(Dim::from(2).broadcast(&3.into()), None);
}

#[test]
fn runaway_growth_becomes_opaque() {
    let grown = (0..200).fold(Dim::named("n"), |dim, id| &dim * &dim + Dim::fresh(id));
    assert!(grown.is_opaque() && grown.weight() <= MAX_WEIGHT);
    assert_ne!(Dim::from(i64::MAX) + 1, Dim::from(i64::MAX) + 2);
}

#[test]
fn displays_as_a_formula() {
    let n = Dim::named("n");
    assert_eq!((&n * Dim::fresh(3) * 2 - n.ceil_div(&2.into()) - 1).to_string(), "2*n*?3 - floor((n + 1)/2) - 1");
}
