//! Turning a file's names into edges, for the binary and the text reader alike.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Def, GraphId, Header, Initializer, Model, NodeId, Operator, Use, ValueId, ValueInfo, ValueList};
use crate::error::{Context, Error, Result, ensure, invalid};
use crate::tensor::Shape;

/// How deep subgraphs, types and function calls may nest. Protobuf's own libraries stop at about 32 subgraphs.
pub(crate) const MAX_NESTING: usize = 64;

/// The most axes that a tensor may have, as in NumPy.
pub(crate) const MAX_RANK: usize = 64;

/// Refuses to go deeper than the limit, which bounds every recursion over a model.
pub(crate) fn check_nesting(depth: usize, what: &str) -> Result<()> {
    if depth > MAX_NESTING {
        return Err(Error::Limit(format!("{what} are nested more than {MAX_NESTING} deep")));
    }
    Ok(())
}

/// Refuses a shape with more axes than the limit.
pub(crate) fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        return Err(Error::Limit(format!("a shape has {rank} axes, and the limit is {MAX_RANK}")));
    }
    Ok(())
}

/// Checks the dimensions that a file gives a stored tensor.
pub(crate) fn stored_shape(dims: &[i64]) -> Result<Shape> {
    check_rank(dims.len())?;
    dims.iter().map(|&dim| usize::try_from(dim).map_err(|_| invalid!("shape {dims:?} has a negative size"))).collect()
}

struct Scope<'a> {
    graph: GraphId,
    names: FxHashMap<Cow<'a, str>, ValueId>,
    /// Values that were read before any definition. A later node, or an enclosing graph, may still define them.
    awaited: Vec<ValueId>,
}

/// Builds a model graph by graph. A name means its innermost definition so far, or else one still to come.
///
/// Give each graph its inputs and initializers, then its nodes, then its outputs.
pub(crate) struct Resolver<'a> {
    pub model: Model,
    current: Scope<'a>,
    /// The graphs that enclose the current one, outermost first.
    enclosing: Vec<Scope<'a>>,
}

impl<'a> Scope<'a> {
    fn new(graph: GraphId) -> Scope<'a> {
        Scope { graph, names: FxHashMap::default(), awaited: Vec::new() }
    }
}

impl<'a> Resolver<'a> {
    /// Starts in the main graph of an empty model.
    pub fn new() -> Resolver<'a> {
        let model = Model::new(Header::default());
        Resolver { current: Scope::new(model.main()), model, enclosing: Vec::new() }
    }

    /// The graph being built.
    pub fn graph(&self) -> GraphId {
        self.current.graph
    }

    /// Makes room for this many more names in the current graph.
    pub fn reserve(&mut self, names: usize) {
        self.current.names.reserve(names);
    }

    /// Starts a function's body, once the previous root graph is closed.
    pub fn open_function(&mut self) {
        self.current = Scope::new(self.model.add_graph());
    }

    /// Starts a subgraph of the current graph.
    pub fn open_subgraph(&mut self) -> Result<()> {
        check_nesting(self.enclosing.len() + 1, "subgraphs")?;
        let inner = Scope::new(self.model.add_graph());
        self.enclosing.push(std::mem::replace(&mut self.current, inner));
        Ok(())
    }

    /// Ends the current graph and sorts it. Names that it never defined pass to the enclosing graph.
    pub fn close(&mut self) -> Result<GraphId> {
        let (graph, awaited) = (self.graph(), std::mem::take(&mut self.current.awaited));
        let outer = self.enclosing.pop();
        let is_root = outer.is_none();
        self.current = outer.unwrap_or_else(|| Scope::new(graph));
        for &value in &awaited {
            if self.model[value].def() != Def::None {
                continue;
            }
            if is_root {
                return Err(self.undefined(value));
            }
            let outer = self.read(self.model[value].name.clone().into());
            for reader in self.model[value].uses().to_vec().into_iter().rev() {
                self.model.redirect(reader, outer);
            }
        }
        if !awaited.is_empty() {
            self.model.sort(graph)?;
        }
        Ok(graph)
    }

    /// The finished model, once every graph is closed.
    pub fn finish(self) -> Result<Model> {
        self.model.check_calls()?;
        Ok(self.model)
    }

    /// The values that the current graph has read, but not defined so far.
    pub fn awaited(&self) -> impl Iterator<Item = ValueId> {
        self.current.awaited.iter().copied().filter(|&value| self.model[value].def() == Def::None)
    }

    /// Whether a name has a definition in the current graph or around it.
    pub fn is_defined(&self, name: &str) -> bool {
        self.lookup(name).is_some_and(|value| self.model[value].def() != Def::None)
    }

    /// Sorts the current graph's initializers by a key of their names.
    pub fn order_initializers<K: Ord>(&mut self, key: impl Fn(&str) -> K) {
        let graph = self.graph();
        let mut initializers = std::mem::take(&mut self.model[graph].initializers);
        initializers.sort_by_cached_key(|&value| key(&self.model[value].name));
        self.model[graph].initializers = initializers;
    }

    fn lookup(&self, name: &str) -> Option<ValueId> {
        let mut scopes = std::iter::once(&self.current).chain(self.enclosing.iter().rev());
        scopes.find_map(|scope| scope.names.get(name).copied())
    }

    fn undefined(&self, value: ValueId) -> Error {
        let name = &self.model[value].name;
        match self.model[value].uses().first() {
            Some(&Use::Node(node, _)) => invalid!("input `{name}` is not defined").at(self.model.describe(node)),
            _ => invalid!("graph output `{name}` is not defined"),
        }
    }

    fn read(&mut self, name: Cow<'a, str>) -> ValueId {
        self.lookup(&name).unwrap_or_else(|| {
            let value = self.local(name);
            self.current.awaited.push(value);
            value
        })
    }

    fn local(&mut self, name: Cow<'a, str>) -> ValueId {
        let graph = self.graph();
        *self.current.names.entry(name).or_insert_with_key(|name| self.model.add_value(graph, &**name))
    }

    /// Adds an input to the current graph.
    pub fn input(&mut self, name: Cow<'a, str>, info: ValueInfo) -> Result<()> {
        ensure!(!name.is_empty(), "a graph input has no name");
        let value = self.local(name);
        ensure!(self.model[value].def() != Def::Input, "graph input `{}` is listed twice", self.model[value].name);
        self.model.add_input(value, info);
        Ok(())
    }

    /// Adds a constant, or the default of the input of that name.
    pub fn initializer(&mut self, name: Cow<'a, str>, content: Initializer) -> Result<()> {
        ensure!(!name.is_empty(), "an initializer has no name");
        let value = self.local(name);
        ensure!(self.model[value].initializer().is_none(), "initializer `{}` is listed twice", self.model[value].name);
        self.model.set_initializer(value, content);
        Ok(())
    }

    /// Adds an output to the current graph.
    pub fn output(&mut self, name: Cow<'a, str>, info: ValueInfo) -> Result<()> {
        ensure!(!name.is_empty(), "a graph output has no name");
        let value = self.read(name);
        self.model.add_output(self.graph(), value, info);
        Ok(())
    }

    /// Adds a node. An empty name among its inputs or outputs is an omitted slot.
    pub fn node(
        &mut self,
        name: &str,
        op: Operator,
        inputs: impl IntoIterator<Item = Cow<'a, str>>,
        outputs: impl IntoIterator<Item = Cow<'a, str>>,
    ) -> Result<NodeId> {
        let inputs = inputs.into_iter().map(|name| (!name.is_empty()).then(|| self.read(name))).collect();
        let outputs: ValueList = outputs.into_iter().map(|name| (!name.is_empty()).then(|| self.local(name))).collect();
        let taken = outputs.iter().flatten().map(|&v| (v, self.model[v].def())).find(|(_, def)| *def != Def::None);
        let node = self.model.append_node(self.graph(), op, inputs, outputs);
        self.model[node].name = name.to_owned();
        self.check_node(node, taken).context(|| self.model.describe(node))?;
        Ok(node)
    }

    fn check_node(&self, node: NodeId, taken: Option<(ValueId, Def)>) -> Result<()> {
        let model = &self.model;
        ensure!(!model[node].op().op_type.is_empty(), "the node names no operator");
        if let Some((value, earlier)) = taken {
            let earlier = match earlier {
                Def::Node(producer, _) => format!("an output of {}", model.describe(producer)),
                Def::Input => "a graph input".to_owned(),
                _ => "an initializer".to_owned(),
            };
            return Err(invalid!("`{}` is defined twice: it is already {earlier}", model[value].name));
        }
        for (slot, output) in (0..).zip(model[node].outputs()) {
            let Some(output) = output.map(|output| &model[output]) else { continue };
            ensure!(output.def() == Def::Node(node, slot), "`{}` is listed twice among its outputs", output.name);
        }
        Ok(())
    }
}
