//! Writing graphs, types and tensors in ONNX's text syntax.

use std::fmt::Display;

use graphwright::check::Tensors;
use graphwright::tensor::{DType, Tensor};

use super::graph::{Graph, Name, Scope, Value};
use super::size::Size;

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn type_of<T: Display>(dtype: DType, sizes: impl IntoIterator<Item = T>) -> String {
    match list(sizes) {
        sizes if sizes.is_empty() => dtype.to_string(),
        sizes => format!("{dtype}[{sizes}]"),
    }
}

/// A tensor as an attribute, or with a `name` as an initializer.
pub fn tensor(tensor: &Tensor, name: Option<Value>) -> String {
    let elements = match tensor.dtype() {
        DType::F16 => list(tensor.bytes().chunks(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]]))),
        DType::F32 | DType::F64 => list(tensor.to_f64s().into_iter().flatten().map(|number| format!("{number:?}"))),
        _ => list(tensor.to_i64s().into_iter().flatten()),
    };
    let name = name.map_or(String::new(), |value| format!(" {value} ="));
    format!("{}{name} {{{elements}}}", type_of(tensor.dtype(), tensor.shape()))
}

/// Equal sizes have equal names, so a name holds in both runs wherever it stands.
fn symbol(size: Size) -> String {
    format!("n{}_{}", size.0[0], size.0[1])
}

impl Scope {
    /// `inputs` and `outputs` are declarations.
    pub fn text(&self, inputs: &[String], outputs: &[String]) -> String {
        let declarations =
            if self.declarations.is_empty() { String::new() } else { format!("<{}>", list(&self.declarations)) };
        format!("({}) => ({}) {declarations} {{\n{}\n}}", list(inputs), list(outputs), self.nodes.join("\n"))
    }
}

impl Graph {
    /// Declares all sizes. Now and then one has no name, another name, or a name although it does not vary.
    pub fn declare(&self, value: Value) -> String {
        let spell = |&size: &Size| match size.fixed() {
            Some(length) if self.symbols.is_empty() || self.percent(97) => length.to_string(),
            _ => self.mostly(symbol(size), &["?".to_owned(), symbol(size) + "_too"]),
        };
        format!("{} {value}", type_of(value.dtype, value.shape.iter().map(spell)))
    }

    /// Mostly declares the rank alone, and leaves the sizes to inference. A few reuse a name that does not hold.
    pub fn declare_result(&self, value: Value) -> String {
        match self.any(self.symbols.iter().copied()) {
            Some(size) if self.percent(1) => {
                format!("{} {value}", type_of(value.dtype, vec![symbol(size); value.rank()]))
            }
            _ if self.percent(25) => self.declare(value),
            _ => declare_rank(value),
        }
    }

    /// The `opset_import` that the nodes in `body` need.
    pub fn imports(&self, body: &str) -> String {
        let others = [("local", 1), ("ai.onnx.ml", 2), ("com.microsoft", 1)]
            .into_iter()
            .filter(|(domain, _)| body.contains(&format!("{domain}.")));
        let imports = [("", self.opset)].into_iter().chain(others);
        format!("opset_import: [{}]", list(imports.map(|(domain, version)| format!("{domain:?} : {version}"))))
    }

    /// The model's text and its feeds. Most values that nothing reads become outputs, and a few others too.
    pub fn finish(self) -> (String, [Tensors; 2]) {
        let state = self.state.take();
        let main = &state.scopes[0];
        let last = main.pool.iter().rfind(|value| matches!(value.name, Name::Local(_)));
        let is_output = |value: &&Value| {
            let is_read = main.reads.iter().any(|read| read.name == value.name);
            let share = match value.name {
                Name::Local(_) if is_read => 4,
                Name::Local(_) => 95,
                _ => 1,
            };
            last == Some(value) || self.percent(share)
        };
        let tensors = main.pool.iter().filter(is_output).map(|&value| self.declare_result(value));
        let outputs: Vec<String> = tensors.chain(state.containers).collect();
        let body = format!("main {}\n{}", main.text(&state.inputs, &outputs), state.functions.join("\n"));
        (format!("<ir_version: {}, {}>\n{body}", self.ir_version, self.imports(&body)), state.feeds)
    }
}

pub fn declare_rank(value: Value) -> String {
    format!("{} {value}", type_of(value.dtype, value.shape.iter().map(|_| "?")))
}
