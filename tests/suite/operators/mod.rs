//! The operators, over the calls in `calls.txt` and `movement.txt`: against ONNX Runtime, against their own
//! inference, and with their numbers spoiled.

mod case;
mod refusals;

use std::panic::{AssertUnwindSafe, catch_unwind};

use graphwright::check::{Engine, SessionOptions};
use graphwright::dim::{Dim, Symbol};
use graphwright::infer::Fact;
use graphwright::tensor::{DType, Tensor};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::require;
use case::{Case, choose, templates};
use refusals::Refusals;

/// Distinct calls drawn from a template.
fn draw(template: &str, count: usize, rng: &mut Pcg64) -> Vec<(String, Case)> {
    let lines: std::collections::BTreeSet<String> = (0..count).map(|_| choose(template, rng)).collect();
    let parse = |line: String| (line.clone(), Case::parse(&line, rng).unwrap_or_else(|| panic!("cannot parse {line}")));
    lines.into_iter().map(parse).collect()
}

fn agree((ours, theirs): (&Tensor, &Tensor)) -> bool {
    if !ours.dtype().is_float() || (ours.dtype(), ours.shape()) != (theirs.dtype(), theirs.shape()) {
        return ours == theirs;
    }
    let tolerance = if ours.dtype() == DType::F16 { 2e-3 } else { 3e-5 };
    let mut pairs = ours.to_f64s().unwrap().into_iter().zip(theirs.to_f64s().unwrap());
    pairs.all(|(a, b)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() / b.abs().max(1.0) <= tolerance)
}

#[test]
fn evaluation_agrees_with_onnx_runtime() {
    require(&[Engine::Ort]);
    let (mut rng, mut faults) = (Pcg64::seed_from_u64(1), Vec::new());
    let [mut our_refusals, mut their_refusals] = [refusals::OURS, refusals::ONNX_RUNTIME].map(Refusals::new);
    for (template, has_oracle) in templates() {
        let mut compared = 0;
        for (line, case) in draw(template, 60, &mut rng) {
            let session = Engine::Ort.load(&case.model, &SessionOptions::default());
            let theirs = session.and_then(|mut session| session.run(&case.inputs()));
            if !has_oracle {
                faults.extend(theirs.is_ok().then(|| format!("{line}\n  runs in ONNX Runtime, so remove its `!`")));
                continue;
            }
            let both = our_refusals.sift(&line, case.evaluate()).zip(their_refusals.sift(&line, theirs));
            let Some((ours, theirs)) = both else { continue };
            if ours.len() < theirs.len() || !ours.iter().zip(theirs.values()).all(agree) {
                faults.push(format!("{line}\n  gives {ours:?}\n  not {theirs:?}"));
            }
            compared += 1;
        }
        if has_oracle && compared == 0 {
            faults.push(format!("{template}\n  was never compared"));
        }
    }
    faults.extend(our_refusals.faults().chain(their_refusals.faults()));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_native_engine_agrees_with_the_evaluator() {
    let (mut rng, mut faults) = (Pcg64::seed_from_u64(3), Vec::new());
    for (line, case) in templates().flat_map(|(template, _)| draw(template, 20, &mut rng)) {
        let Ok(want) = case.evaluate() else { continue };
        // Kernels take constant weights, so the call also runs with only its first operand left open.
        let (mut frozen, mut first) = (case.model.clone(), case.inputs());
        let weights: Vec<_> = frozen.required_inputs().skip(1).map(|input| input.value()).collect();
        weights
            .into_iter()
            .zip(first.split_off(first.len().min(1)).into_values())
            .for_each(|(weight, tensor)| frozen.set_initializer(weight, tensor));
        frozen.freeze_defaults();
        for (model, inputs) in [(&case.model, case.inputs()), (&frozen, first)] {
            let got =
                Engine::Native.load(model, &SessionOptions::default()).and_then(|mut session| session.run(&inputs));
            if !got.as_ref().is_ok_and(|got| got.values().zip(&want).all(agree)) {
                faults.push(format!("{line}\n  gives {got:?}\n  not {want:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// A symbol whose name tells its value.
fn disguise(number: i64, rng: &mut Pcg64) -> Dim {
    match rng.random_range(0..3) {
        alias @ 1.. if number.unsigned_abs() < 1000 => {
            Dim::named(&format!("{}_{alias}", number.unsigned_abs())) * if number < 0 { -1 } else { 1 }
        }
        _ => number.into(),
    }
}

fn reveal(dim: &Dim) -> Option<i64> {
    dim.evaluate(&|symbol| match symbol {
        Symbol::Named(name) => name.split_once('_')?.0.parse().ok(),
        Symbol::Fresh(_) => None,
    })
}

/// Something true about a tensor.
fn hide_some(tensor: &Tensor, rng: &mut Pcg64) -> Fact {
    let whole = Fact::from(tensor.clone());
    match (rng.random_range(0..8), tensor.to_i64s()) {
        (0, _) => Fact::new(whole.dtype, None),
        (1 | 2, _) => whole,
        (3.., Ok(numbers)) if rng.random_bool(0.8) => {
            whole.without_content().with_elements(numbers.into_iter().map(|number| Some(disguise(number, rng))))
        }
        _ => Fact::new(whole.dtype, Some(tensor.shape().iter().map(|&size| disguise(size as i64, rng)).collect())),
    }
}

fn holds(fact: &Fact, tensor: &Tensor) -> bool {
    let matches = |dim: &Dim, number: i64| reveal(dim).is_none_or(|claimed| claimed == number);
    let sizes_match = |shape: &[Dim]| {
        shape.len() == tensor.rank() && shape.iter().zip(tensor.shape()).all(|(dim, &size)| matches(dim, size as i64))
    };
    let mut elements = fact.elements().into_iter().flatten().zip(tensor.to_i64s().unwrap_or_default());
    fact.dtype.is_none_or(|dtype| dtype == tensor.dtype())
        && fact.shape.as_deref().is_none_or(sizes_match)
        && elements.all(|(dim, number)| dim.is_none_or(|dim| matches(&dim, number)))
}

#[test]
fn symbolic_inference_holds_for_the_evaluated_result() {
    let (mut rng, mut refusals) = (Pcg64::seed_from_u64(2), Refusals::new(refusals::OURS));
    for (template, _) in templates() {
        let mut checked = 0;
        for (line, case) in draw(template, 40, &mut rng) {
            let Some(results) = refusals.sift(&line, case.evaluate()) else { continue };
            for _ in 0..12 {
                let facts = case.infer(|x| hide_some(x, &mut rng)).unwrap_or_else(|error| panic!("{line}: {error}"));
                let all_hold = facts.iter().zip(&results).all(|(fact, y)| holds(fact, y));
                assert!(
                    all_hold && facts.len().min(results.len()) >= case.outputs(),
                    "{line}: {facts:?} for {results:?}"
                );
            }
            checked += 1;
        }
        assert!(checked > 0, "{template} was never evaluated");
    }
    assert!(refusals.unlisted.is_empty(), "{}", refusals.unlisted.join("\n"));
}

/// Changes one number, or the rank or type of one operand.
fn spoil(line: &str, rng: &mut Pcg64) -> String {
    const NUMBERS: [&str; 10] =
        ["0", "0", "1", "2", "3", "5", "-1", "1099511627776", "9223372036854775807", "-9223372036854775808"];
    const SWAPS: [(&str, &str); 8] = [
        ("[", "[1,"),
        ("[", "[0,"),
        ("[2,", "["),
        (",2]", "]"),
        ("[3]", "[]"),
        ("float", "int64"),
        ("int64", "float"),
        ("float", "bool"),
    ];
    let (head, rest) = line.split_once(';').unwrap();
    let (old, new) = match rng.random_bool(0.7) {
        true => {
            let numbers: Vec<&str> =
                rest.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty()).collect();
            (*numbers.choose(rng).unwrap_or(&"0"), *NUMBERS.choose(rng).unwrap())
        }
        false => *SWAPS.choose(rng).unwrap(),
    };
    let operator_end = rest.trim_start().find(' ').unwrap_or(0);
    let places: Vec<usize> = rest.match_indices(old).map(|(at, _)| at).filter(|&at| at > operator_end).collect();
    match places.choose(rng) {
        // Changing every occurrence keeps the operands in step, which reaches deeper.
        Some(_) if rng.random_bool(0.3) => {
            format!("{head};{}{}", &rest[..=operator_end], rest[operator_end + 1..].replace(old, new))
        }
        Some(&at) => format!("{head};{}{new}{}", &rest[..at], &rest[at + old.len()..]),
        None => line.to_owned(),
    }
}

#[test]
fn malformed_calls_never_panic() {
    let (mut rng, mut faults, mut refused) = (Pcg64::seed_from_u64(3), Vec::new(), 0);
    for (template, _) in templates() {
        for round in 0..400 {
            let line = (0..=round % 3).fold(choose(template, &mut rng), |line, _| spoil(&line, &mut rng));
            let Some(case) = Case::parse(&line, &mut rng) else { continue };
            let attempt = || case.infer(|x| hide_some(x, &mut rng)).is_err() | case.evaluate().is_err();
            match catch_unwind(AssertUnwindSafe(attempt)) {
                Ok(failed) => refused += usize::from(failed),
                Err(_) => faults.push(line),
            }
        }
    }
    assert!(faults.is_empty(), "these calls panic:\n{}", faults.join("\n"));
    assert!(refused > 1000, "only {refused} calls were spoiled");
}
