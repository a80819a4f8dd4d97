//! A model that Python holds between calls.

use std::path::PathBuf;

use bytes::Bytes;
use graphwright::internal::{self, Context};
use graphwright::ir;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::long_call::long_call;

/// A loaded model. It never changes: a call that rewrites it returns another.
#[pyclass(frozen, module = "graphwright._native")]
pub struct Model(pub ir::Model);

#[pymethods]
impl Model {
    /// Reads and checks a binary or text file. Also returns the warnings.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<(Model, Vec<String>)> {
        long_call(py, || {
            let loaded = graphwright::load_with_warnings(&path)?;
            internal::check_arity(&loaded.model).context(|| path.display())?;
            Ok((Model(loaded.model), loaded.warnings))
        })
    }

    /// Reads and checks the content of a file, whose weights it shares. Also returns the warnings.
    #[staticmethod]
    fn decode(py: Python<'_>, content: PyBackedBytes) -> PyResult<(Model, Vec<String>)> {
        long_call(py, || {
            let loaded = internal::load_content(&Bytes::from_owner(content))?;
            internal::check_arity(&loaded.model)?;
            Ok((Model(loaded.model), loaded.warnings))
        })
    }

    /// The inputs and the outputs.
    fn ports(&self, py: Python<'_>) -> PyResult<Ports> {
        ports(py, &self.0)
    }

    /// Whether a node holds a graph, as If, Loop and Scan do.
    fn has_subgraphs(&self) -> bool {
        self.0.nested_graphs(self.0.main()).len() > 1
    }

    /// The model with only these of its outputs, and all of its inputs.
    fn with_outputs(&self, names: Vec<String>) -> Model {
        let (mut model, main) = (self.0.clone(), self.0.main());
        model.clear_outputs(main);
        for port in self.0[main].outputs().iter().filter(|port| names.contains(&self.0[port.value()].name)) {
            model.add_output(main, port.value(), port.info.clone());
        }
        Model(model)
    }

    /// The binary form, with every weight inline.
    fn encode<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &long_call(py, || graphwright::onnx::encode(&self.0))?))
    }

    /// Writes the model, whole or not at all, and returns the warnings.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<String>> {
        long_call(py, || Ok(graphwright::save(&self.0, path)?.warnings))
    }
}

/// The name, ONNX's name of the element type, the declared sizes, and whether the port has a default.
type Port = (String, Option<String>, Option<Vec<Py<PyAny>>>, bool);

/// The inputs and the outputs.
pub type Ports = (Vec<Port>, Vec<Port>);

pub fn ports(py: Python<'_>, model: &ir::Model) -> PyResult<Ports> {
    let size = |dim: &ir::DeclaredDim| match &dim.size {
        ir::DimSize::Value(size) if *size >= 0 => size.into_py_any(py),
        ir::DimSize::Param(name) => name.into_py_any(py),
        _ => Ok(py.None()),
    };
    let describe = |port: &ir::Port, is_input: bool| {
        let (value, declared) = (&model[port.value()], port.info.tensor());
        let shape = declared.and_then(|tensor| tensor.shape.as_ref()).map(|dims| dims.iter().map(size).collect());
        let dtype = declared.and_then(|tensor| tensor.dtype.name()).map(str::to_owned);
        let has_default = is_input && value.initializer().is_some();
        PyResult::Ok((value.name.clone(), dtype, Option::<PyResult<_>>::transpose(shape)?, has_default))
    };
    let graph = &model[model.main()];
    let inputs = graph.inputs().iter().map(|port| describe(port, true)).collect::<PyResult<_>>()?;
    Ok((inputs, graph.outputs().iter().map(|port| describe(port, false)).collect::<PyResult<_>>()?))
}
