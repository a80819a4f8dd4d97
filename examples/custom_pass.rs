//! A pass of your own, run beside the built-in ones and checked. `docs/guide/custom-passes.md` walks through it.
//!
//! Run it with `cargo run --example custom_pass`.

use graphwright::check::{self, VerifyOptions};
use graphwright::passes::{self, Options};
use graphwright::rewrite::{Answer, Node, Pass, Rule, matching, require};
use graphwright::text;

/// `Add(a, Neg(b))  =>  Sub(a, b)`
const SUBTRACT: Pass =
    Pass::exact("subtract", "Turns the addition of a negation into Sub", &[Rule::on(&["Add"], subtract)]);

fn subtract(add: Node) -> Answer {
    add.either(|a, negated| {
        let neg = negated.made_by("Neg")?;
        let b = neg.input(0)?;
        matching!(!b.is_constant());
        require!(b.dtype()?.is_float(), "{b} is {}, and this pass is for floats", b.dtype()?);

        let mut patch = add.patch();
        let difference = patch.absorb([neg]).node("Sub", [a, b]);
        patch.finish(difference)
    })
}

const MODEL: &str = r#"
<ir_version: 8, opset_import: ["" : 17]>
g (float[N] a, float[N] b) => (float[N] y, float[N] minus_a) {
  minus_b = Neg(b)
  gap = Add(minus_b, a)
  minus_a = Neg(a)
  y = Add(gap, minus_a)
}"#;

fn main() -> graphwright::Result<()> {
    let original = text::parse(MODEL)?;
    let mut model = original.clone();
    let mut options = Options::default();
    options.custom.push(SUBTRACT);
    let record = passes::optimize(&mut model, &options)?;
    print!("{}", text::print_with(&model, &text::PrintOptions::default().without_value_info()));
    for decline in &record.declines {
        println!("{} declined at {}: {}", decline.pass, model.describe(decline.node), decline.reason);
    }

    match check::bisect(&original, &options, &VerifyOptions::default())? {
        None => println!("No rewrite changes the outputs."),
        Some(found) => println!("{}\n{}", found.summary(), found.case.as_deref().unwrap_or_default()),
    }
    Ok(())
}
