//! Lets tract run the fused operators that it lacks, by spelling each one in operators that it has.
//!
//! This works on tract's own messages and follows ONNX Runtime's schemas. It shares nothing with the passes
//! that create those operators, so tract stays an independent judge of them.

use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto, TensorProto};

use crate::ir::MICROSOFT;
use crate::tensor::DType;

pub(super) fn expand(graph: &mut GraphProto) {
    for mut node in std::mem::take(&mut graph.node) {
        node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()).for_each(expand);
        let expansion = match (node.domain.as_str(), node.op_type.as_str(), node.output.len()) {
            (MICROSOFT, "FusedGemm", 1) => fused_gemm,
            (MICROSOFT, "FusedConv", 1) => fused_conv,
            (MICROSOFT, "FusedMatMul", 1) => fused_matmul,
            _ => {
                graph.node.push(node);
                continue;
            }
        };
        let mut chain = Chain { graph, stem: node.output[0].clone(), last: None };
        expansion(&node, &mut chain);
        chain.then("Identity", &[], Vec::new()).output = node.output;
    }
}

fn fused_gemm(node: &NodeProto, chain: &mut Chain<'_>) {
    chain.then("Gemm", &node.input, node.attribute.clone());
    let parameters = node
        .attribute
        .iter()
        .filter_map(|attribute| Some(float(attribute.name.strip_prefix("activation_")?, attribute.f)));
    chain.then(&activation(node), &[], parameters.collect());
}

fn fused_conv(node: &NodeProto, chain: &mut Chain<'_>) {
    let (operands, addend) = node.input.split_at(node.input.len().min(3));
    chain.then("Conv", operands, node.attribute.clone());
    if addend.iter().any(|name| !name.is_empty()) {
        chain.then("Add", addend, Vec::new());
    }
    let parameters = find(node, "activation_params").map_or(&[][..], |attribute| &attribute.floats);
    match (activation(node).as_str(), parameters) {
        ("Clip", &[low, high]) => {
            chain.then_scalar("Max", low);
            chain.then_scalar("Min", high);
        }
        (name, _) => {
            let named = ["alpha", "beta"].iter().zip(parameters).map(|(name, &value)| float(name, value));
            chain.then(name, &[], named.collect());
        }
    }
}

fn fused_matmul(node: &NodeProto, chain: &mut Chain<'_>) {
    let flag = |name: &str| find(node, name).is_some_and(|attribute| attribute.i != 0);
    let mut operands = node.input.clone();
    for (operand, side) in operands.iter_mut().zip(["A", "B"]) {
        let source = if flag(&format!("transBatch{side}")) { "i...j" } else { "...ij" };
        let target = if flag(&format!("trans{side}")) { "...ji" } else { "...ij" };
        if source != target {
            let equation = AttributeProto {
                name: "equation".into(),
                r#type: AttributeType::String as i32,
                s: format!("{source}->{target}").into_bytes(),
                ..AttributeProto::default()
            };
            chain.then("Einsum", std::slice::from_ref(operand), vec![equation]);
            *operand = chain.last.take().unwrap_or_default();
        }
    }
    chain.then("MatMul", &operands, Vec::new());
    chain.then_scalar("Mul", find(node, "alpha").map_or(1.0, |alpha| alpha.f));
}

fn find<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name == name)
}

fn activation(node: &NodeProto) -> String {
    find(node, "activation").map_or("Identity".into(), |name| String::from_utf8_lossy(&name.s).into_owned())
}

fn float(name: &str, value: f32) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: AttributeType::Float as i32, f: value, ..AttributeProto::default() }
}

/// Appends nodes that each take the one before as their first input.
struct Chain<'a> {
    graph: &'a mut GraphProto,
    stem: String,
    last: Option<String>,
}

impl Chain<'_> {
    fn fresh_name(&self) -> String {
        format!("{}/unfused_{}", self.stem, self.graph.node.len())
    }

    fn then(&mut self, op_type: &str, more: &[String], attribute: Vec<AttributeProto>) -> &mut NodeProto {
        let name = self.fresh_name();
        let more = more.iter().filter(|name| !name.is_empty()).cloned();
        let input = self.last.replace(name.clone()).into_iter().chain(more).collect();
        let (op_type, output, position) = (op_type.into(), vec![name], self.graph.node.len());
        self.graph.node.push(NodeProto { op_type, input, output, attribute, ..NodeProto::default() });
        &mut self.graph.node[position]
    }

    /// Applies a binary operator whose second operand is a number, in the type of the first.
    fn then_scalar(&mut self, op_type: &str, value: f32) {
        let name = format!("{}_scalar", self.fresh_name());
        let (data_type, float_data) = (DType::F32.code(), vec![value]);
        self.graph.initializer.push(TensorProto { name: name.clone(), data_type, float_data, ..Default::default() });
        let operand = self.last.take().unwrap_or_default();
        self.then("CastLike", &[name, operand.clone()], Vec::new());
        let scalar = self.last.replace(operand);
        self.then(op_type, scalar.as_slice(), Vec::new());
    }
}
