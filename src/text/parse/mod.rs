//! Parsing models, functions, graphs and nodes, by recursive descent.

mod attribute;
mod cursor;
mod tensor;

use std::borrow::Cow;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::syntax::starts_type;
use crate::error::{Error, Result, invalid};
use crate::ir::{
    Attributes, DataFiles, Function, GraphId, Header, Initializer, Model, NoDataFiles, Notes, Operator, Opsets,
    Resolver, TensorType, ValueInfo,
};
use crate::tensor::Tensor;
use cursor::Cursor;

type Fill<'a> = dyn FnMut(&str, &TensorType) -> Option<Tensor> + 'a;

/// Parses a model.
///
/// # Errors
/// Give the line and column, and the cause.
pub fn parse(text: &str) -> Result<Model> {
    parse_with(text, |_, _| None)
}

/// As [`parse`], but offers `fill` each tensor that a graph declares and nothing defines, as `w` in
/// `<float[4,3] w>`. What it returns becomes that value's initializer.
pub fn parse_with(text: &str, mut fill: impl FnMut(&str, &TensorType) -> Option<Tensor>) -> Result<Model> {
    Parser::new(text, &mut NoDataFiles, &mut fill).model()
}

/// As [`parse`], for a file. It may refer to data files, and must have the headers that make it a valid model.
pub(crate) fn parse_file(text: &str, data_files: &mut dyn DataFiles) -> Result<Model> {
    Parser { needs_headers: true, ..Parser::new(text, data_files, &mut |_, _| None) }.model()
}

struct Parser<'a> {
    at: Cursor<'a>,
    resolver: Resolver<'a>,
    data_files: &'a mut dyn DataFiles,
    fill: &'a mut Fill<'a>,
    /// Where each node starts, by its index.
    node_starts: Vec<Cursor<'a>>,
    needs_headers: bool,
}

/// A name, with its type if one is given.
struct Declaration<'a> {
    start: Cursor<'a>,
    name: Cow<'a, str>,
    info: ValueInfo,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, data_files: &'a mut dyn DataFiles, fill: &'a mut Fill<'a>) -> Parser<'a> {
        Parser {
            at: Cursor::new(text),
            resolver: Resolver::new(),
            data_files,
            fill,
            node_starts: Vec::new(),
            needs_headers: false,
        }
    }

    /// Items separated by commas, between two symbols.
    fn list<T>(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.at.expect(open)?;
        let mut items = Vec::new();
        while !self.at.eat(close) {
            items.push(item(self)?);
            if !self.at.eat(",") && !self.at.sees(close) {
                return Err(self.at.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// As [`Parser::list`], but the whole list may be absent.
    fn optional_list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.at.sees(open) { self.list(open, close, item) } else { Ok(Vec::new()) }
    }

    /// `["key": value, ...]`
    fn pairs<T>(&mut self, value: impl Fn(&mut Cursor<'a>) -> Result<T>) -> Result<Vec<(String, T)>> {
        self.list("[", "]", |p| {
            let key = p.at.string()?.into_owned();
            p.at.expect(":")?;
            Ok((key, value(&mut p.at)?))
        })
    }

    fn owned_string(&mut self) -> Result<String> {
        Ok(self.at.string()?.into_owned())
    }

    fn string_pairs(&mut self) -> Result<Vec<(String, String)>> {
        self.pairs(|at| Ok(at.string()?.into_owned()))
    }

    fn opsets(&mut self) -> Result<Opsets> {
        let imports = self.pairs(Cursor::integer)?;
        Ok(Opsets { entries: imports.into_iter().map(|(domain, version)| (Some(domain), version)).collect() })
    }

    /// `<key: value, ...>`, where `entry` reads the value and says whether it knows the key. Returns the keys.
    fn header(&mut self, mut entry: impl FnMut(&mut Self, &str) -> Result<bool>) -> Result<Vec<&'a str>> {
        let item = |p: &mut Self| {
            let (start, key) = (p.at, p.at.word("a header key, such as `opset_import`")?);
            p.at.expect(":")?;
            if entry(p, key)? { Ok(key) } else { Err(start.locate(invalid!("`{key}` is no key of this header"))) }
        };
        self.optional_list("<", ">", item)
    }

    /// Refuses a header that lacks one of the keys that its example has.
    fn require_header(&self, start: Cursor, keys: &[&str], owner: &str, example: &str) -> Result<()> {
        let missing =
            ["ir_version", "opset_import"].into_iter().find(|key| example.contains(key) && !keys.contains(key));
        match missing.filter(|_| self.needs_headers) {
            None => Ok(()),
            Some(_) if keys.is_empty() => Err(start.locate(invalid!("{owner} has no header, such as `{example}`"))),
            Some(key) => Err(start.locate(invalid!("the header of {owner} lacks `{key}`, as in `{example}`"))),
        }
    }

    fn model(mut self) -> Result<Model> {
        let (mut header, mut doc, mut metadata) = (Header::default(), None, Vec::new());
        let start = self.at;
        let keys = self.header(|p, key| {
            match key {
                "ir_version" => header.ir_version = p.at.integer()?,
                "opset_import" => header.opsets.entries.extend(p.opsets()?.entries),
                "producer_name" => header.producer_name = Some(p.owned_string()?),
                "producer_version" => header.producer_version = Some(p.owned_string()?),
                "domain" => header.domain = Some(p.owned_string()?),
                "model_version" => header.model_version = Some(p.at.integer()?),
                "doc_string" => doc = Some(p.owned_string()?),
                "metadata_props" => metadata.extend(p.string_pairs()?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        header.notes = Notes::new(doc, metadata, Bytes::new());
        self.resolver.model.header = header;
        self.graph()?;
        self.require_header(start, &keys, "the model", r#"<ir_version: 10, opset_import: ["" : 21]>"#)?;
        if self.needs_headers {
            start.check(self.resolver.model.header.check_imports())?;
        }
        while !self.at.at_end() {
            self.function()?;
        }
        self.resolver.finish()
    }

    fn declaration(&mut self) -> Result<Declaration<'a>> {
        let (start, mut ahead) = (self.at, self.at);
        // A type's keyword with nothing after it is a name.
        let is_typed = starts_type(start.peek_word()) && ahead.word("").is_ok() && !ahead.sees(",") && !ahead.sees(")");
        let ty = if is_typed { Some(self.ty(1)?) } else { None };
        let info = ValueInfo { ty, notes: Notes::default() };
        Ok(Declaration { start, name: self.at.name("a value's name")?, info })
    }

    /// Reads `= content` if it follows a declaration, and says whether it did.
    fn initializer(&mut self, declared: &Declaration<'a>) -> Result<bool> {
        if !self.at.eat("=") {
            return Ok(false);
        }
        let stored = self.tensor(declared.start, &declared.name, declared.info.ty.as_ref())?;
        declared.start.check(self.resolver.initializer(declared.name.clone(), Initializer::Dense(stored)))?;
        Ok(true)
    }

    /// Reads into the graph that is open, and closes it.
    fn graph(&mut self) -> Result<GraphId> {
        let graph = self.resolver.graph();
        self.resolver.model[graph].name = self.at.name("a graph's name")?.into_owned();
        self.optional_list("(", ")", |p| {
            let input = p.declaration()?;
            p.initializer(&input)?;
            input.start.check(p.resolver.input(input.name, input.info))
        })?;
        self.at.expect("=>")?;
        let outputs = self.list("(", ")", Self::declaration)?;
        let mut inner = self.optional_list("<", ">", |p| {
            let declared = p.declaration()?;
            Ok((p.initializer(&declared)?, declared))
        })?;
        self.nodes()?;
        self.fill_weights(&mut inner)?;
        if graph == self.resolver.model.main() {
            self.require_elements(&inner)?;
        }
        let hints = inner.into_iter().filter(|(is_stored, _)| !is_stored);
        self.resolver.model[graph].value_info = hints.map(|(_, hint)| (hint.name.into_owned(), hint.info)).collect();
        self.close(outputs)
    }

    /// Gives content to the declarations that nothing defines, and marks them as stored.
    fn fill_weights(&mut self, inner: &mut [(bool, Declaration<'a>)]) -> Result<()> {
        let mut has_filled = false;
        for (is_stored, Declaration { start, name, info }) in inner.iter_mut() {
            let missing = info.tensor().filter(|_| !self.resolver.is_defined(name));
            if let Some(tensor) = missing.and_then(|ty| (self.fill)(name, ty)) {
                start.check(self.resolver.initializer(name.clone(), tensor.into()))?;
                (*is_stored, has_filled) = (true, true);
            }
        }
        if has_filled {
            let positions: FxHashMap<&str, usize> = inner.iter().map(|(_, d)| &*d.name).zip(0..).collect();
            self.resolver.order_initializers(|name| positions.get(name).copied());
        }
        Ok(())
    }

    /// Refuses a weight that is read but only declared, as in a graph that was printed without its large weights.
    fn require_elements(&self, inner: &[(bool, Declaration<'a>)]) -> Result<()> {
        let Some(name) = self.resolver.awaited().next().map(|value| &self.resolver.model[value].name) else {
            return Ok(());
        };
        match inner.iter().find(|(_, declared)| declared.name == **name) {
            Some((_, declared)) => Err(declared
                .start
                .locate(invalid!("`{name}` is declared, but has no elements and no node computes it"))),
            None => Ok(()),
        }
    }

    fn close(&mut self, outputs: Vec<Declaration<'a>>) -> Result<GraphId> {
        let start = outputs.first().map_or(self.at, |output| output.start);
        for output in outputs {
            output.start.check(self.resolver.output(output.name, output.info))?;
        }
        let reader = self.resolver.awaited().next().and_then(|value| self.resolver.model[value].readers().next());
        reader.map_or(start, |node| self.node_starts[node.index()]).check(self.resolver.close())
    }

    fn function(&mut self) -> Result<()> {
        self.resolver.open_function();
        let (mut signature, mut opsets, mut doc) = (Operator::default(), Opsets::default(), None);
        let start = self.at;
        let keys = self.header(|p, key| {
            match key {
                "opset_import" => opsets.entries.extend(p.opsets()?.entries),
                "domain" => signature.domain = p.owned_string()?,
                "overload" => signature.overload = p.owned_string()?,
                "doc_string" => doc = Some(p.owned_string()?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        signature.op_type = self.at.name("a function's name")?.into_owned();
        let mut parameters = Vec::new();
        self.optional_list("<", ">", |p| {
            let mut ahead = p.at;
            let name = ahead.name("an attribute's name")?;
            if ahead.sees(":") || ahead.sees("=") {
                return p.attribute(&mut signature.attributes);
            }
            p.at = ahead;
            parameters.push(name.into_owned());
            Ok(())
        })?;
        let inputs = self.function_ports()?;
        inputs.into_iter().try_for_each(|input| input.start.check(self.resolver.input(input.name, input.info)))?;
        self.at.expect("=>")?;
        let outputs = self.function_ports()?;
        let hints = self.optional_list("<", ">", Self::declaration)?;
        self.nodes()?;
        let body = self.close(outputs)?;
        let example = r#"<domain: "local", opset_import: ["" : 21]>"#;
        self.require_header(start, &keys, &format!("function `{signature}`"), example)?;
        let model = &mut self.resolver.model;
        model[body].value_info.extend(hints.into_iter().map(|hint| (hint.name.into_owned(), hint.info)));
        model[body].notes = Notes::new(doc, Vec::new(), Bytes::new());
        model.functions.push(Function { signature, parameters, opsets, body });
        Ok(())
    }

    /// A function's inputs and outputs are only names, so their types go to its `value_info`.
    fn function_ports(&mut self) -> Result<Vec<Declaration<'a>>> {
        let (mut ports, body) = (self.list("(", ")", Self::declaration)?, self.resolver.graph());
        for port in ports.iter_mut().filter(|port| port.info.ty.is_some()) {
            self.resolver.model[body].value_info.push((port.name.to_string(), std::mem::take(&mut port.info)));
        }
        Ok(ports)
    }

    fn nodes(&mut self) -> Result<()> {
        self.at.expect("{")?;
        while !self.at.eat("}") {
            if !(self.at.sees_name() || ["[", ",", "="].iter().any(|symbol| self.at.sees(symbol))) {
                return Err(self.at.expected("a node or `}`"));
            }
            self.node()?;
        }
        Ok(())
    }

    /// `[name] outputs = domain.Op:overload <attributes> (inputs)`; the attributes may also come last.
    fn node(&mut self) -> Result<()> {
        let (start, mut name) = (self.at, Cow::from(""));
        if self.at.eat("[") {
            name = self.at.optional_name()?;
            self.at.expect("]")?;
        }
        let outputs = self.operands()?;
        self.at.expect("=")?;
        let mut path = vec![self.at.name("an operator")?];
        while self.at.eat(".") {
            path.push(self.at.name("an operator")?);
        }
        let mut op = Operator { op_type: path.pop().unwrap_or_default().into_owned(), ..Operator::default() };
        op.domain = path.join(".");
        if self.at.eat(":") {
            op.overload = self.at.name("an overload")?.into_owned();
        }
        self.attributes(&mut op.attributes)?;
        self.at.expect("(")?;
        let inputs = self.operands()?;
        self.at.expect(")")?;
        self.attributes(&mut op.attributes)?;
        self.node_starts.push(start);
        start.check(self.resolver.node(&name, op, inputs, outputs)).map(drop)
    }

    /// Names between commas. An omitted operand is `""`, or nothing before a comma.
    fn operands(&mut self) -> Result<Vec<Cow<'a, str>>> {
        let mut names = Vec::new();
        while self.at.sees_name() || self.at.sees(",") {
            names.push(self.at.optional_name()?);
            if !self.at.eat(",") {
                break;
            }
        }
        Ok(names)
    }

    fn attributes(&mut self, attributes: &mut Attributes) -> Result<()> {
        self.optional_list("<", ">", |p| p.attribute(attributes)).map(drop)
    }

    fn fail<T>(&self, error: Error) -> Result<T> {
        Err(self.at.locate(error))
    }
}
