//! A failure as people read it: its kind, and the text of a golden case.

use std::collections::BTreeSet;
use std::path::Path;

use graphwright::check::generate_trial_inputs;
use graphwright::check::golden::Case;
use graphwright::ir::DimSize;
use graphwright::target::Target;
use graphwright::tensor::{DType, Tensor};
use serde::{Deserialize, Serialize};

use crate::edit::declared_sizes;
use crate::judge::{Failure, Subject};
use crate::sample::Sample;

/// The kind of a failure names at most this many operators.
const MOST_OPERATORS: usize = 4;

/// One failure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// Equal for failures that probably have one cause.
    pub kind: String,
    pub detail: String,
    /// A golden case that shows it.
    pub case: String,
}

impl Finding {
    pub fn of(failure: &Failure) -> Finding {
        let Failure { sample: Sample { model, .. }, subject, fault } = failure;
        let culprit = if let Subject::Pass(_) | Subject::Form(..) = subject {
            subject.to_string()
        } else {
            let operators: BTreeSet<&str> = model.all_nodes().into_iter().map(|n| &*model[n].op().op_type).collect();
            format!("{} on {}", subject.family(), Vec::from_iter(operators.into_iter().take(MOST_OPERATORS)).join(" "))
        };
        let (kind, detail) = (format!("{:?}: {culprit}", fault.check), format!("{subject}: {}", fault.detail));
        Finding { case: golden_case(&failure.sample, subject, &detail), kind, detail }
    }
}

fn golden_case(sample: &Sample, subject: &Subject, detail: &str) -> String {
    let mut lines = vec!["golden: 1".to_owned(), format!("Found by {}", detail.replace('\n', " "))];
    lines.push(match subject {
        Subject::Pass(name) => format!("passes: {name}"),
        Subject::Opset(opset) => format!("opset: {opset}"),
        _ => format!("level: {}", subject.options().level),
    });
    if let Subject::Form(pass, form) = subject {
        lines.push(format!("choose: {pass}={form}"));
    }
    let target = subject.options().target;
    lines.extend((target != Target::Any).then(|| format!("target: {target}")));
    lines.extend((*subject == Subject::Exact).then(|| "options: exact".into()));
    let model = &sample.model;
    for port in model[model.main()].inputs() {
        let name = &model[port.value()].name;
        let Some(tensor) = sample.feeds.first().and_then(|feed| feed.get(name)) else { continue };
        let fixed = declared_sizes(&port.info).filter(|size| matches!(size, DimSize::Value(0..))).count();
        if fixed < tensor.rank() {
            let sizes: Vec<String> = tensor.shape().iter().map(usize::to_string).collect();
            lines.push(format!("shape: {name} = {}", sizes.join("x")));
        }
        lines.extend(elements(tensor).map(|elements| format!("input: {name} = {elements}")));
    }
    lines.iter().map(|line| format!("# {line}\n")).chain([graphwright::text::print(model)]).collect()
}

fn elements(tensor: &Tensor) -> Option<String> {
    let spell =
        |x: f64| if tensor.dtype() == DType::F64 || x.fract() == 0.0 { x.to_string() } else { (x as f32).to_string() };
    let elements = tensor.to_f64s().ok().filter(|elements| !elements.is_empty())?;
    Some(elements.into_iter().map(spell).collect::<Vec<_>>().join(", "))
}

/// Reads a golden case as a sample, with the inputs that its directives give.
pub fn read_sample(path: &Path) -> graphwright::Result<Sample> {
    let case = Case::read(path)?;
    let feeds = [0, 1].into_iter().map(|trial| generate_trial_inputs(case.model(), &case.input_options(), trial));
    Ok(Sample { model: case.model().clone(), feeds: feeds.collect::<Result<_, _>>()? })
}
