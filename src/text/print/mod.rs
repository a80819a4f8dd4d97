//! Printing models, functions, graphs and nodes: one node or weight a line, so that texts diff well.

mod value;

use std::fmt::{self, Display, Write};

use super::syntax::{is_special_float, is_word, starts_type};
use crate::error::{Result, unsupported};
use crate::ir::{AttrValue, Function, GraphId, Initializer, Model, NodeId, Opsets, Port, ValueId, ValueInfo};
use crate::support::printable::Line;
use crate::support::raw_names;

/// What [`print_with`] leaves out. By default, nothing.
///
/// An initializer without its elements is printed as a declaration, which [`parse_with`](super::parse_with)
/// can fill again. A tensor in an attribute is printed with `{}`.
#[derive(Default)]
pub struct PrintOptions<'a> {
    most_elements: Option<usize>,
    elided: Option<Box<dyn Fn(ValueId) -> bool + 'a>>,
    hides_value_info: bool,
    /// Whether control characters are spelled out, which the parser does not undo.
    is_for_people: bool,
}

impl<'a> PrintOptions<'a> {
    /// Leaves out the elements of each tensor that has more than this many.
    #[must_use]
    pub fn elide_above(self, elements: usize) -> Self {
        PrintOptions { most_elements: Some(elements), ..self }
    }

    /// Leaves out the elements of the chosen initializers.
    #[must_use]
    pub fn elide_if(self, is_chosen: impl Fn(ValueId) -> bool + 'a) -> Self {
        PrintOptions { elided: Some(Box::new(is_chosen)), ..self }
    }

    /// Leaves out the declared types of inner values.
    #[must_use]
    pub fn without_value_info(self) -> Self {
        PrintOptions { hides_value_info: true, ..self }
    }
}

impl fmt::Debug for PrintOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrintOptions")
            .field("most_elements", &self.most_elements)
            .field("hides_value_info", &self.hides_value_info)
            .finish_non_exhaustive()
    }
}

/// Prints a model with all its weights. What has no syntax, such as a sparse tensor, shows only its type.
pub fn print(model: &Model) -> String {
    print_with(model, &PrintOptions::default())
}

/// As [`print()`], leaving out what `options` say.
pub fn print_with(model: &Model, options: &PrintOptions) -> String {
    Printer::run(model, options).0
}

/// As [`print()`], but refuses a model whose meaning the text would change.
pub(crate) fn print_file(model: &Model) -> Result<String> {
    match Printer::run(model, &PrintOptions::default()) {
        (text, None) => Ok(text),
        (_, Some(gap)) => Err(unsupported!("the text syntax has no form for {gap}; save the model as binary")),
    }
}

/// A model for people to read: large tensors by shape only, and no declarations of inner values.
pub(crate) fn print_readable(model: &Model) -> String {
    let options = PrintOptions::default().without_value_info().elide_above(READABLE_ELEMENTS);
    print_with(model, &PrintOptions { is_for_people: true, ..options })
}

/// One node on one line, without its name or the content of its subgraphs.
pub(crate) fn print_node(model: &Model, node: NodeId) -> String {
    let text = Printer::part(model, |printer| printer.call(node));
    text.split_once(" <\n").map_or(text.clone(), |(head, _)| format!("{head} <...>"))
}

/// A declared type, as in `float[N,3]`.
pub(crate) fn print_type(model: &Model, info: &ValueInfo) -> String {
    info.ty.as_ref().map_or("undeclared".into(), |ty| Printer::part(model, |printer| printer.ty(ty)))
}

const READABLE_ELEMENTS: usize = 16;

struct Printer<'a> {
    model: &'a Model,
    options: &'a PrintOptions<'a>,
    out: String,
    depth: usize,
    /// Something that could not be printed faithfully.
    gap: Option<&'static str>,
}

impl Printer<'_> {
    fn run(model: &Model, options: &PrintOptions) -> (String, Option<&'static str>) {
        let model = &model.with_sound_names();
        let mut printer = Printer { model, options, out: String::new(), depth: 0, gap: None };
        printer.model();
        (printer.out, printer.gap)
    }

    fn part(model: &Model, print: impl FnOnce(&mut Printer)) -> String {
        let options = &PrintOptions { is_for_people: true, ..PrintOptions::default().elide_above(READABLE_ELEMENTS) };
        let mut printer = Printer { model, options, out: String::new(), depth: 0, gap: None };
        print(&mut printer);
        printer.out
    }

    fn put(&mut self, text: impl Display) -> &mut Self {
        // Writing to a string cannot fail.
        let _ = write!(self.out, "{text}");
        self
    }

    fn new_line(&mut self) -> &mut Self {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("  ", self.depth));
        self
    }

    fn joined<T>(&mut self, separator: &str, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            self.out.push_str(if index == 0 { "" } else { separator });
            print(self, item);
        }
    }

    /// Items separated by commas, between the two characters of `brackets`.
    fn list<T>(&mut self, brackets: &str, items: impl IntoIterator<Item = T>, print: impl FnMut(&mut Self, T)) {
        let (open, close) = brackets.split_at(1);
        self.put(open).joined(", ", items, print);
        self.put(close);
    }

    fn quoted(&mut self, text: &str) -> &mut Self {
        if self.model.header.has_raw_names && raw_names::plain(text.as_bytes()).is_none() {
            self.gap = Some("a name that is not UTF-8");
        }
        let quoted = format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        if self.options.is_for_people { self.put(Line(quoted)) } else { self.put(quoted) }
    }

    fn name(&mut self, name: &str) -> &mut Self {
        if is_word(name) && !starts_type(name) { self.put(name) } else { self.quoted(name) }
    }

    fn dotted_name(&mut self, name: &str) -> &mut Self {
        if name.split('.').all(is_word) { self.put(name) } else { self.quoted(name) }
    }

    fn operand(&mut self, value: Option<ValueId>) {
        self.name(value.map_or("", |value| &self.model[value].name));
    }

    fn opsets(&mut self, opsets: &Opsets) {
        self.put("opset_import: ").list("[]", &opsets.entries, |p, (domain, version)| {
            p.quoted(domain.as_deref().unwrap_or("")).put(" : ").put(version);
        });
    }

    fn header_strings<'s>(&mut self, entries: impl IntoIterator<Item = (&'s str, Option<&'s str>)>) {
        for (key, text) in entries {
            if let Some(text) = text {
                self.put(format_args!(", {key}: ")).quoted(text);
            }
        }
    }

    fn model(&mut self) {
        let (model, header) = (self.model, &self.model.header);
        self.put(format_args!("<ir_version: {}, ", header.ir_version)).opsets(&header.opsets);
        self.header_strings([
            ("producer_name", header.producer_name.as_deref()),
            ("producer_version", header.producer_version.as_deref()),
            ("domain", header.domain.as_deref()),
            ("doc_string", header.notes.doc()),
        ]);
        if let Some(version) = header.model_version {
            self.put(", model_version: ").put(version);
        }
        if !header.notes.metadata().is_empty() {
            self.put(", metadata_props: ").list("[]", header.notes.metadata(), |p, (key, value)| {
                p.quoted(key).put(": ").quoted(value);
            });
        }
        self.put(">\n").name(&model[model.main()].name).graph(model.main());
        model.functions.iter().for_each(|function| self.put("\n\n").function(function));
        self.put("\n");
    }

    fn function(&mut self, Function { signature, parameters, opsets, body }: &Function) {
        self.put("<domain: ").quoted(&signature.domain).put(", ").opsets(opsets);
        let overload = Some(signature.overload.as_str()).filter(|overload| !overload.is_empty());
        self.header_strings([("overload", overload), ("doc_string", self.model[*body].notes.doc())]);
        self.put(">\n").name(&signature.op_type);
        if !parameters.is_empty() || !signature.attributes.is_empty() {
            let required = parameters.iter().map(|name| (name.as_str(), None));
            let defaulted = signature.attributes.iter().map(|(name, default)| (name, Some(&default.value)));
            self.put(" ").list("<>", required.chain(defaulted), |p, (name, default)| match default {
                Some(value) => p.attribute(name, value),
                None => _ = p.name(name),
            });
        }
        self.signature(*body);
        self.declarations(*body, &[]);
        // A function has no initializers, so a constant that an edit put there becomes a node.
        self.body(*body, &self.model.initializers(*body).collect::<Vec<_>>());
    }

    /// `onnx.parser` takes only a plain word as a subgraph's name, and none that starts like a type or a number.
    fn subgraph(&mut self, graph: GraphId) {
        let name = self.model[graph].name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let first_part = name.split('_').next().unwrap_or("");
        let is_plain = is_word(&name) && !starts_type(&name) && !is_special_float(first_part);
        self.put(if is_plain { "" } else { "graph_" }).put(name).graph(graph);
    }

    /// Everything after the graph's name.
    fn graph(&mut self, graph: GraphId) {
        self.signature(graph);
        self.declarations(graph, &self.model.initializers(graph).collect::<Vec<_>>());
        self.body(graph, &[]);
    }

    fn signature(&mut self, graph: GraphId) {
        let model = self.model;
        let port = |p: &mut Self, port: &Port| p.declaration(&model[port.value()].name, &port.info);
        self.put(" ").list("()", model[graph].inputs(), port);
        self.put(" => ").list("()", model[graph].outputs(), port);
    }

    fn declaration(&mut self, name: &str, info: &ValueInfo) {
        let start = self.out.len();
        info.ty.iter().for_each(|ty| self.ty(ty));
        self.put(if self.out.len() > start { " " } else { "" }).name(name);
    }

    fn declarations(&mut self, graph: GraphId, initializers: &[ValueId]) {
        let hints = if self.options.hides_value_info { &[][..] } else { &self.model[graph].value_info };
        if initializers.is_empty() && hints.is_empty() {
            return;
        }
        self.put(" <").depth += 1;
        self.joined(",", initializers, |p, &value| p.new_line().initializer(value));
        self.put(if initializers.is_empty() || hints.is_empty() { "" } else { "," });
        self.joined(",", hints, |p, (name, info)| p.new_line().declaration(name, info));
        self.depth -= 1;
        self.new_line().put(">");
    }

    fn initializer(&mut self, id: ValueId) {
        let value = &self.model[id];
        match value.initializer() {
            Some(Initializer::Dense(stored)) => {
                self.stored_type(&stored.tensor).put(" ").name(&value.name);
                if self.shows(&stored.tensor) && !self.options.elided.as_ref().is_some_and(|is_chosen| is_chosen(id)) {
                    self.put(" = ").elements(&stored.tensor);
                }
            }
            Some(Initializer::Sparse(sparse)) => {
                self.sparse_tensor(sparse);
                self.put(" ").name(&value.name);
            }
            None => {}
        }
    }

    fn body(&mut self, graph: GraphId, constants: &[ValueId]) {
        let model = self.model;
        self.put(" {").depth += 1;
        for &value in constants {
            let Some((name, content)) = model[value].initializer().map(Initializer::to_attribute) else { continue };
            self.new_line().name(&model[value].name).put(" = Constant <").attribute(name, &content.value);
            self.put("> ()");
        }
        model.nodes(graph).for_each(|node| self.new_line().node(node));
        self.depth -= 1;
        self.new_line().put("}");
    }

    fn node(&mut self, id: NodeId) {
        let name = &self.model[id].name;
        if !name.is_empty() {
            self.put("[").name(name).put("] ");
        }
        self.call(id);
    }

    fn call(&mut self, id: NodeId) {
        let (node, op) = (&self.model[id], self.model[id].op());
        self.joined(", ", node.outputs().iter().copied(), Self::operand);
        self.put(" = ");
        if !op.domain.is_empty() {
            self.dotted_name(&op.domain).put(".");
        }
        self.name(&op.op_type);
        if !op.overload.is_empty() {
            self.put(":").name(&op.overload);
        }
        let attributes = op.attributes.iter().map(|(name, attribute)| (name, &attribute.value));
        let inputs = |p: &mut Self| p.list("()", node.inputs().iter().copied(), Self::operand);
        if op.attributes.is_empty() {
            inputs(self);
        } else if op.attributes.graphs().next().is_none() {
            self.put(" ").list("<>", attributes, |p, (name, value): (_, &AttrValue)| p.attribute(name, value));
            inputs(self.put(" "));
        } else {
            inputs(self);
            self.put(" <").depth += 1;
            self.joined(",", attributes, |p, (name, value)| p.new_line().attribute(name, value));
            self.depth -= 1;
            self.new_line().put(">");
        }
    }
}
