//! The native halves of `graphwright.rules.Node` and `Value`.

use graphwright::dim;
use graphwright::infer::Fact;
use graphwright::internal::rules::entry_for;
use graphwright::ir::{NodeId, Operator};
use graphwright::rewrite::{Miss, Node, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::attributes;
use super::draft::Operand;
use super::question::{Question, Serial, stale};
use crate::tensors;

type Named<'py> = Vec<(String, Bound<'py, PyAny>)>;

/// A node of the model, for the length of one call of a rule.
#[pyclass(frozen, eq, hash, module = "graphwright._native")]
#[derive(PartialEq, Hash)]
pub struct NodeView {
    serial: Serial,
    id: NodeId,
}

impl NodeView {
    pub fn of(question: Question, node: Node) -> NodeView {
        NodeView { serial: question.serial, id: node.id }
    }

    fn read<T>(&self, read: impl FnOnce(Node) -> T) -> PyResult<T> {
        self.serial.with(|question| Ok(read(question.root.node(self.id))))
    }

    fn view(&self, operand: Operand) -> ValueView {
        ValueView { serial: self.serial, operand }
    }

    fn existing(&self, value: Option<Value>) -> Option<ValueView> {
        value.map(|value| self.view(Operand::Existing(value.id)))
    }
}

#[pymethods]
impl NodeView {
    fn name(&self) -> PyResult<String> {
        self.read(|node| node.model()[node.id].name.clone())
    }

    fn describe(&self) -> PyResult<String> {
        self.read(|node| node.to_string())
    }

    /// The domain and the operator.
    fn operator(&self) -> PyResult<(String, String)> {
        self.read(|node| (node.op().domain().to_owned(), node.op().op_type.clone()))
    }

    fn is_a(&self, name: &str) -> PyResult<bool> {
        self.read(|node| node.is(name))
    }

    fn is_commutative(&self) -> PyResult<bool> {
        self.read(|node| entry_for(node, node.op()).is_some_and(|entry| entry.commutative && node.is(entry.name)))
    }

    fn opset(&self) -> PyResult<i64> {
        self.read(|node| node.opset())
    }

    fn inputs(&self) -> PyResult<Vec<Option<ValueView>>> {
        self.read(|node| (0..node.input_slots().len()).map(|slot| self.existing(node.optional(slot))).collect())
    }

    fn outputs(&self) -> PyResult<Vec<Option<ValueView>>> {
        let slots = |node: Node| 0..node.model()[node.id].outputs().len();
        self.read(|node| slots(node).map(|slot| self.existing(node.output_at(slot))).collect())
    }

    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Named<'py>> {
        let given = self.read(|node| node.op().attributes.clone())?;
        given.iter().map(|(name, given)| Ok((name.to_owned(), attributes::to_python(py, &given.value)?))).collect()
    }

    /// The defaults of an operator's attributes at this model's opset.
    fn defaults_of<'py>(&self, py: Python<'py>, operator: &str) -> PyResult<Named<'py>> {
        let defaults = self.read(|node| entry_for(node, &operator.into()))?.into_iter().flat_map(|op| op.defaults);
        defaults.map(|&(name, default)| Ok((name.to_owned(), attributes::default_to_python(py, default)?))).collect()
    }

    /// The input slots of an operator at this model's opset, if the operator is known.
    fn slots_of(&self, operator: &str) -> PyResult<Option<usize>> {
        self.read(|node| Some(entry_for(node, &operator.into())?.max_inputs))
    }

    fn add_constant(&self, array: &Bound<'_, PyAny>) -> PyResult<ValueView> {
        let tensor = tensors::from_array(array)?;
        self.serial.with(|question| Ok(self.view(question.draft.borrow_mut().constant(tensor))))
    }

    fn add_node(
        &self,
        operator: &str,
        inputs: Vec<Option<ValueView>>,
        attributes: Vec<(String, String, Bound<'_, PyAny>)>,
        outputs: usize,
    ) -> PyResult<Vec<ValueView>> {
        let mut op = Operator::new(operator);
        for (name, kind, value) in attributes {
            op = op.with(&name, attributes::from_python(&kind, &value)?);
        }
        self.serial.with(|question| {
            let inputs = operands(question, inputs)?;
            let results = question.draft.borrow_mut().node(question.root, op, inputs, outputs);
            Ok(results.into_iter().map(|result| self.view(result)).collect())
        })
    }
}

/// Refuses values that were kept from another call.
pub fn operands(question: Question, values: Vec<Option<ValueView>>) -> PyResult<Vec<Option<Operand>>> {
    let operand = |value: ValueView| if value.serial == question.serial { Ok(value.operand) } else { Err(stale()) };
    values.into_iter().map(|value| value.map(operand).transpose()).collect()
}

/// A value of the model, or one that the rule has built, for the length of one call of a rule.
#[pyclass(frozen, eq, hash, from_py_object, module = "graphwright._native")]
#[derive(Clone, PartialEq, Hash)]
pub struct ValueView {
    serial: Serial,
    operand: Operand,
}

impl ValueView {
    fn fact(&self) -> PyResult<Fact> {
        self.serial.with(|question| Ok(question.draft.borrow().fact(question.root, self.operand)))
    }

    /// A new value is in no graph yet, so its answer is the default one.
    fn in_graph<T: Default>(&self, read: impl FnOnce(Question, Value) -> T) -> PyResult<T> {
        self.serial.with(|question| match self.operand {
            Operand::Existing(id) => Ok(read(question, question.root.value(id))),
            Operand::New { .. } => Ok(T::default()),
        })
    }
}

#[pymethods]
impl ValueView {
    fn name(&self) -> PyResult<String> {
        self.in_graph(|_, value| value.model()[value.id].name.clone())
    }

    fn describe(&self) -> PyResult<String> {
        self.serial.with(|question| Ok(question.draft.borrow().describe(question.root, self.operand)))
    }

    /// The type and shape, as in `float[N,3]`.
    fn describe_type(&self) -> PyResult<String> {
        Ok(self.fact()?.to_string())
    }

    /// ONNX's name of the element type.
    fn dtype(&self) -> PyResult<Option<String>> {
        Ok(self.fact()?.dtype.map(|dtype| dtype.to_string()))
    }

    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        let size = |size: dim::Dim| match size.as_int() {
            Some(number) => number.into_bound_py_any(py),
            None => Dim(size).into_bound_py_any(py),
        };
        self.fact()?.shape.map(|shape| shape.into_iter().map(size).collect()).transpose()
    }

    /// The number of elements, if the value is a constant.
    fn constant_size(&self) -> PyResult<Option<usize>> {
        Ok(self.fact()?.constant().map(|tensor| tensor.len()))
    }

    fn constant<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.fact()?.constant().map(|tensor| tensors::to_array(py, tensor)).transpose()
    }

    /// The core's words, from which it tells whether to suggest freezing the initializers.
    fn why_not_constant(&self) -> PyResult<Option<String>> {
        self.in_graph(|_, value| match value.constant() {
            Err(Miss::Declined(reason)) => Some(reason),
            _ => None,
        })
    }

    fn is_output(&self) -> PyResult<bool> {
        self.in_graph(|_, value| value.is_output())
    }

    fn producer(&self) -> PyResult<Option<NodeView>> {
        self.in_graph(|question, value| {
            let producer = value.producer()?;
            question.draft.borrow_mut().visited.insert(producer.id);
            Some(NodeView::of(question, producer))
        })
    }

    fn readers(&self) -> PyResult<Vec<NodeView>> {
        self.in_graph(|question, value| value.readers().map(|reader| NodeView::of(question, reader)).collect())
    }
}

/// A size that only a run can tell, such as `batch` or `2*tokens + 1`. Equal ones are equal in every run. One that
/// is not equal to another size, or to a number, may still be so in some run.
#[pyclass(frozen, eq, hash, module = "graphwright.rules")]
#[derive(PartialEq, Hash)]
pub struct Dim(dim::Dim);

#[pymethods]
impl Dim {
    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
