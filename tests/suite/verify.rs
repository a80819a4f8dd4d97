//! The verdicts of `check::verify`, under ONNX Runtime.

use graphwright::check::{self, Engine, Verdict, Verification, VerifyOptions};

use crate::support::{assert_contains, model, require};

fn verify(reference: &str, candidate: &str) -> Verification {
    require(&[Engine::Ort]);
    check::verify(&model(reference), &model(candidate), &VerifyOptions::default()).unwrap()
}

fn unary(body: &str) -> String {
    format!("g (float[N,40] x) => (float[N,40] y) <float zero = {{0}}> {{ {body} }}")
}

#[test]
fn the_tolerance_follows_the_coarsest_type() {
    for (code, dtype, passes, fails) in [(1, "float", "1.00001", "1.001"), (10, "float16", "1.002", "1.05")] {
        let scaled = |factor: &str| {
            unary(&format!(
                "k = Constant <value_float = {factor}> ()  m = Mul(x, k)  narrow = Cast <to = {code}> (m)
                 y = Cast <to = 1> (narrow)"
            ))
        };
        assert_eq!(verify(&scaled("1.0"), &scaled(passes)).verdict, Verdict::Same, "{dtype}");
        assert_eq!(verify(&scaled("1.0"), &scaled(fails)).verdict, Verdict::Different, "{dtype}");
    }
}

#[test]
fn nan_against_a_number_is_a_difference() {
    let found = verify(&unary("n = Neg(x)  y = Sqrt(n)"), &unary("y = Mul(x, zero)"));
    assert_eq!(found.verdict, Verdict::Different);
    assert_contains(&found.summary(), "NaN became");
}

#[test]
fn a_reference_without_numbers_gives_no_verdict() {
    let only_nan = unary("z = Mul(x, zero)  y = Div(z, zero)");
    assert_eq!(verify(&only_nan, &only_nan).verdict, Verdict::Blank);
}

#[test]
fn a_fault_that_shows_at_one_size_only_is_found() {
    let found = verify(&unary("y = Identity(x)"), &unary("y = CumSum(x, axis)").replace("<", "<int64 axis = {0}, "));
    let verdicts: Vec<_> = found.trials.iter().map(|trial| trial.outputs[0].verdict).collect();
    assert_eq!(verdicts, [Verdict::Same, Verdict::Different]);
}

#[test]
fn a_random_model_gets_no_verdict_unless_a_steady_output_differs() {
    let noisy =
        |op: &str| format!("g (float[8] x) => (float[8] r, float[8] y) {{ r = RandomNormalLike(x)  y = {op}(x) }}");
    assert_eq!(verify(&noisy("Abs"), &noisy("Abs")).verdict, Verdict::Varies);
    assert_eq!(verify(&noisy("Abs"), &noisy("Neg")).verdict, Verdict::Different);
}

#[test]
fn a_changed_interface_is_a_difference() {
    let reference = "g (float[2] x) => (float[2] y) { y = Abs(x) }";
    assert_contains(&verify(reference, &reference.replace('y', "z")).summary(), "different: output `y`");
    assert_contains(&verify(reference, &reference.replace('x', "w")).summary(), "input `w` is missing");
}

#[test]
fn sizes_are_tried_until_the_reference_accepts_them() {
    let blocks = "g (float[N,1,H,W] x) => (float[N,1024,?,?] y) { y = SpaceToDepth <blocksize = 32> (x) }";
    let found = verify(blocks, blocks);
    assert_eq!(found.trials.iter().map(|trial| trial.sizes["H"]).collect::<Vec<_>>(), [32, 64]);
}

#[test]
fn a_dimension_that_the_candidate_fixes_is_pinned() {
    let found = verify(&unary("y = Abs(x)"), &unary("y = Abs(x)").replace('N', "7"));
    assert_eq!((found.verdict, found.trials[0].sizes["N"]), (Verdict::Same, 7));
}

#[test]
fn an_ill_conditioned_model_is_allowed_its_own_noise() {
    // The sine of a large product magnifies the rounding of that product.
    let sine = |first: &str, second: &str| {
        let constants = format!("<float a = {{{first}}}, float b = {{{second}}}, ");
        unary("p = Mul(x, a)  q = Mul(p, b)  y = Sin(q)").replace('<', &constants)
    };
    let found = verify(&sine("100", "100"), &sine("10000", "1"));
    assert_eq!(found.verdict, Verdict::Same);
    assert_contains(&found.worst().unwrap().tolerance.reason, "the reference itself moves");
    assert_eq!(verify(&sine("100", "100"), &sine("10000.05", "1")).verdict, Verdict::Different);
}

#[test]
fn a_model_that_no_engine_runs_is_an_error() {
    let unknown = model("g (float[2] x) => (float[2] y) { y = com.microsoft.NoSuchThing(x) }");
    let error = check::verify(&unknown, &unknown, &VerifyOptions::default()).unwrap_err();
    assert_contains(&error.to_string(), "no engine can run the model");
}
