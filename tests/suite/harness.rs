//! The golden harness itself: each of its checks can fail.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use graphwright::check::golden::{Harness, find_cases};
use graphwright::rewrite::{Answer, Node, Pass, Rule, matching};
use tempfile::TempDir;

use crate::support::{HEADER, ORACLES, assert_contains, require};

const LAYER: &str = "g (float[N,4] x) => (float[N,3] y) <float[4,3] w, float[3] b> { h = MatMul(x, w)  y = Add(h, b) }";

/// One case in a folder named after `matmul-add`.
struct Fixture {
    path: PathBuf,
    harness: Harness,
    _folder: TempDir,
}

impl Fixture {
    /// Writes a case and blesses it with the real optimizer.
    fn new(directives: &str, graph: &str) -> Fixture {
        require(&ORACLES);
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("matmul-add")).unwrap();
        let path = folder.path().join("matmul-add/case.onnxtxt");
        std::fs::write(&path, format!("# golden: 1\n{directives}\n{HEADER}\n{graph}")).unwrap();
        let mut harness = Harness::new(&ORACLES).unwrap();
        harness.bless = true;
        harness.check(&path);
        harness.bless = false;
        Fixture { path, harness, _folder: folder }
    }

    fn failures(&self) -> String {
        self.harness.check(&self.path).failures.join("\n")
    }
}

/// Fuses MatMul and Add into a Gemm that subtracts its bias.
fn fuse_wrongly(add: Node) -> Answer {
    let [product, bias] = add.operands()?;
    let matmul = product.made_by("MatMul")?;
    let [a, b] = matmul.operands()?;
    let mut patch = add.patch();
    let gemm = patch.absorb([matmul]).node(graphwright::ir::Operator::new("Gemm").with("beta", -1.0), [a, b, bias]);
    patch.finish(gemm)
}

#[test]
fn a_broken_pass_fails_even_if_its_result_is_blessed() {
    const BROKEN: Pass = Pass::rounding("wrong-sign", "Gets the sign wrong", &[Rule::on(&["Add"], fuse_wrongly)]);
    let mut fixture = Fixture::new("# level: basic", LAYER);
    assert_eq!(fixture.failures(), "");

    fixture.harness.custom = vec![BROKEN];
    assert_contains(&fixture.failures(), "expected graph: it has changed");
    fixture.harness.bless = true;
    let failures = fixture.failures();
    assert_contains(&failures, "numbers under ONNX Runtime: different");
    assert_contains(&failures, "numbers under tract: different");
}

#[test]
fn a_pass_that_does_nothing_fails() {
    let fixture = Fixture::new("# skip: matmul-add", LAYER);
    let failures = fixture.failures();
    assert_contains(&failures, "nothing was rewritten");
    assert_contains(&failures, "node count: 2 here, 1 in ONNX Runtime's dump");
}

#[test]
fn stated_node_counts_are_checked_and_blessed() {
    let case = |counts: &str| {
        let header =
            format!("# golden: 1\n# skip: matmul-add\n# unchanged: Skipped.\n# ort-count: {counts}it is skipped");
        format!("\u{feff}{header}\n{HEADER}\n{LAYER}").replace('\n', "\r\n")
    };
    let mut fixture = Fixture::new("# skip: matmul-add", LAYER);
    for stale in ["3 here, 1 there", "2 here, 3 there", "2 here, none there"] {
        std::fs::write(&fixture.path, case(&format!("{stale}: "))).unwrap();
        assert_contains(&fixture.failures(), &format!("states `{stale}`, but it is `2 here, 1 there`"));
    }
    fixture.harness.bless = true;
    assert!(fixture.harness.check(&fixture.path).blessed);
    assert_eq!(std::fs::read_to_string(&fixture.path).unwrap(), case("2 here, 1 there: "));

    // A reason alone stands for any two counts that differ, and blessing leaves it so.
    std::fs::write(&fixture.path, case("")).unwrap();
    assert_eq!(fixture.failures(), "");
    assert_eq!(std::fs::read_to_string(&fixture.path).unwrap(), case(""));
}

#[test]
fn an_exact_pass_that_changes_a_bit_fails() {
    const DROP: &[Rule] = &[Rule::on(&["Add", "Mul"], |node| node.forward(node.input(0)?))];
    for (operation, change) in [("Mul(a, nearly_one)", " became "), ("Add(a, zero)", "-0.0 became 0.0")] {
        let constants = "<float nearly_one = {1.0000002}, float zero = {0}>";
        let graph = format!("g (float[8] x) => (float[8] y) {constants} {{ a = Neg(x)  b = {operation}  y = Neg(b) }}");
        let mut fixture = Fixture::new("# passes: drop\n# unchanged: The pass of the folder is off.", &graph);
        fixture.harness.bless = true;
        fixture.harness.custom = vec![Pass::rounding("drop", "Drops what is nearly neutral", DROP)];
        assert_eq!(fixture.failures(), "");

        fixture.harness.custom = vec![Pass::exact("drop", "Drops what is nearly neutral", DROP)];
        assert_contains(&fixture.failures(), r#"bits under ONNX Runtime: the exact passes {"drop"} change `y`"#);
        assert_contains(&fixture.failures(), change);
    }
}

#[test]
fn a_pass_that_leaves_work_for_a_second_run_fails() {
    let mut fixture = Fixture::new("# passes: late", "g (float[2] x) => (float[2] y) { a = Identity(x)  y = Neg(a) }");
    let was_asked = AtomicBool::new(false);
    fixture.harness.custom =
        vec![Pass::new("late", "Passes up its first chance").with_rule(["Identity"], move |copy| {
            matching!(was_asked.swap(true, Ordering::Relaxed));
            copy.forward(copy.input(0)?)
        })];
    assert_contains(&fixture.failures(), "idempotence: `late` fires again");
}

#[test]
fn statements_that_do_not_hold_fail() {
    for (directives, failure) in [
        ("# ort-count: It used to differ.", "remove `ort-count`"),
        ("# ort-count: 1 here, 2 there: It used to differ.", "remove `ort-count`"),
        ("# no-tract: It used to fail.", "numbers under tract: they agree"),
        ("# no-ort: It used to fail.", "numbers under ONNX Runtime: they agree"),
        ("# no-ort: One.\n# no-tract: The other.", "every oracle is excused"),
        ("# unchanged: Nothing matches.", "`matmul-add` fired"),
        ("# declines: no such reason\n# fires: yes", "no reason contains"),
        ("# no-trakt: A slip.", "line 2: unknown directive"),
        ("# golden: 2", "format 2"),
        ("# dims: M=2", "no dimension `M`"),
    ] {
        assert_contains(&Fixture::new(directives, LAYER).failures(), failure);
    }
}

#[test]
fn a_file_without_its_partner_fails() {
    let fixture = Fixture::new("", LAYER);
    std::fs::rename(fixture.path.with_extension("expected"), fixture.path.with_file_name("stray.expected")).unwrap();
    let cases = find_cases(fixture.path.parent().unwrap()).unwrap();
    assert_eq!(cases.iter().filter(|case| !fixture.harness.check(case).failures.is_empty()).count(), 2);
}
