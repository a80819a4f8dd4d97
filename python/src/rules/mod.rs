//! Python functions as rules of the core's driver. `graphwright.rules` builds the public API on this.

mod attributes;
mod draft;
mod question;
mod views;

use graphwright::rewrite::{Answer, Miss, Node, Pass};
use pyo3::prelude::*;
use pyo3::types::PyString;

use self::question::Question;
use self::views::{NodeView, ValueView};
use crate::long_call::abort;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NodeView>()?;
    module.add_class::<ValueView>()?;
    module.add_class::<views::Dim>()?;
    module.add_class::<attributes::OpaqueAttribute>()
}

/// One pass for each `graphwright.Rule`.
pub fn passes(rules: &Bound<'_, PyAny>) -> PyResult<Vec<Pass>> {
    let checked = rules.py().import("graphwright.rules._rule")?.call_method1("checked", (rules,))?;
    checked.try_iter()?.map(|rule| pass(rule?)).collect()
}

fn pass(rule: Bound<'_, PyAny>) -> PyResult<Pass> {
    let text = |name| rule.getattr(name)?.extract::<String>();
    let flag = |name| rule.getattr(name)?.is_truthy();
    let mut pass = Pass::new(text("name")?, text("summary")?);
    if flag("exact")? {
        pass = pass.keeping_every_bit();
    }
    if !flag("portable")? {
        pass = pass.for_onnx_runtime();
    }
    let (roots, absorbs) = (rule.getattr("roots")?.extract::<Vec<String>>()?, flag("absorb")?);
    let rule = rule.unbind();
    Ok(pass.with_rule(roots, move |root| {
        Python::attach(|py| ask(rule.bind(py), root, absorbs)).unwrap_or_else(|raised| Err(Miss::failed(abort(raised))))
    }))
}

/// The Python side answers with `None`, a reason, or a value or `None` for each output.
fn ask(rule: &Bound<'_, PyAny>, root: Node, absorbs: bool) -> PyResult<Answer> {
    Question::about(root, |question| {
        let answer = rule.call_method1("_answer", (NodeView::of(question, root),))?;
        if answer.is_none() {
            return Ok(Err(Miss::NoMatch));
        }
        if answer.is_instance_of::<PyString>() {
            return Ok(Err(Miss::Declined(answer.extract()?)));
        }
        let results = views::operands(question, answer.extract::<Vec<Option<ValueView>>>()?)?;
        Ok(Ok(question.draft.borrow().patch(root, &results, absorbs)))
    })
}
