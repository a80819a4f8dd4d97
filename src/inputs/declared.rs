//! Reading the axes that an input declares.

use super::sizes::Axis;
use crate::ir::{DimSize, Port, TensorType, TypeKind};

/// An optional input is fed a value.
pub(super) fn tensor_type(port: &Port) -> Option<&TensorType> {
    match &port.info.ty.as_ref()?.kind {
        TypeKind::Optional(Some(inner)) => match &inner.kind {
            TypeKind::Tensor(tensor) => Some(tensor),
            _ => None,
        },
        _ => port.info.tensor(),
    }
}

pub(super) fn axes(declared: &TensorType, given: Option<&Vec<usize>>) -> Vec<Axis> {
    let unnamed = |position: usize| Axis::Open(format!("axis{position}"));
    let axis = |position, size: &DimSize| match size {
        DimSize::Value(size) => usize::try_from(*size).map_or_else(|_| unnamed(position), Axis::Fixed),
        DimSize::Param(name) if !matches!(name.as_str(), "" | "?") => Axis::Open(name.clone()),
        _ => unnamed(position),
    };
    match (given, &declared.shape) {
        (Some(shape), _) => shape.iter().copied().map(Axis::Fixed).collect(),
        (None, Some(dims)) => dims.iter().enumerate().map(|(position, dim)| axis(position, &dim.size)).collect(),
        (None, None) => vec![unnamed(0), unnamed(1)],
    }
}
