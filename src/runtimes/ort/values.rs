//! Copying tensors to and from ONNX Runtime.

use bytes::Bytes;
use ort::memory::Allocator;
use ort::value::{DynTensor, DynTensorValueType, DynValue, DynValueTypeMarker, TensorElementType, ValueType};

use super::refused;
use crate::error::{Result, invalid, unsupported};
use crate::tensor::{Container, DType, Sequence, Tensor};

const TYPES: [(DType, TensorElementType); 20] = [
    (DType::F32, TensorElementType::Float32),
    (DType::F64, TensorElementType::Float64),
    (DType::F16, TensorElementType::Float16),
    (DType::BF16, TensorElementType::Bfloat16),
    (DType::I8, TensorElementType::Int8),
    (DType::I16, TensorElementType::Int16),
    (DType::I32, TensorElementType::Int32),
    (DType::I64, TensorElementType::Int64),
    (DType::U8, TensorElementType::Uint8),
    (DType::U16, TensorElementType::Uint16),
    (DType::U32, TensorElementType::Uint32),
    (DType::U64, TensorElementType::Uint64),
    (DType::Bool, TensorElementType::Bool),
    (DType::I4, TensorElementType::Int4),
    (DType::U4, TensorElementType::Uint4),
    (DType::F8E4M3Fn, TensorElementType::Float8E4M3FN),
    (DType::F8E4M3Fnuz, TensorElementType::Float8E4M3FNUZ),
    (DType::F8E5M2, TensorElementType::Float8E5M2),
    (DType::F8E5M2Fnuz, TensorElementType::Float8E5M2FNUZ),
    (DType::Complex64, TensorElementType::Complex64),
];

pub(super) fn to_ort(tensor: &Tensor) -> Result<DynValue> {
    if let Some(strings) = tensor.strings() {
        let text: Result<Vec<String>, _> = strings.iter().map(|bytes| String::from_utf8(bytes.to_vec())).collect();
        let text = text.map_err(|_| invalid!("a string is not UTF-8"))?;
        let value = ort::value::Tensor::from_string_array((tensor.shape().to_vec(), text.as_slice()));
        return Ok(value.map_err(refused)?.into_dyn());
    }
    let Some(&(_, ty)) = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
        return Err(unsupported!("{} cannot be passed to ONNX Runtime", tensor.dtype()));
    };
    let mut value = DynTensor::new(&Allocator::default(), ty, tensor.shape().to_vec()).map_err(refused)?;
    let bytes = tensor.bytes();
    if !bytes.is_empty() {
        // SAFETY: the new buffer is in main memory and has the tensor's type and shape, so it is as long as `bytes`.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), value.data_ptr_mut().cast::<u8>(), bytes.len()) };
    }
    Ok(value.into_dyn())
}

/// Copies an output, which may be a sequence or a map.
pub(super) fn from_value(value: DynValue) -> Result<Tensor> {
    match value.dtype() {
        ValueType::Tensor { .. } => from_ort(&value.downcast::<DynTensorValueType>().map_err(refused)?),
        ValueType::Sequence(_) => {
            let items = value.try_extract_sequence::<DynValueTypeMarker>().map_err(refused)?;
            Ok(items.into_iter().map(from_value).collect::<Result<Sequence>>()?.into())
        }
        ValueType::Map { key, .. } => {
            let (keys, values) = if *key == TensorElementType::String {
                let (keys, values): (Vec<_>, Vec<_>) =
                    value.try_extract_key_values::<String, f32>().map_err(refused)?.into_iter().unzip();
                (Tensor::from_strings(&[keys.len()], keys.into_iter().map(Bytes::from).collect())?, values)
            } else {
                let (keys, values): (Vec<_>, Vec<_>) =
                    value.try_extract_key_values::<i64, f32>().map_err(refused)?.into_iter().unzip();
                (Tensor::vector(keys), values)
            };
            Ok(Container::Map { keys, values: Tensor::vector(values) }.into())
        }
        other => Err(unsupported!("{other} cannot be read from ONNX Runtime")),
    }
}

fn from_ort(value: &DynTensor) -> Result<Tensor> {
    let shape: Vec<usize> = value.shape().iter().map(|&size| size as usize).collect();
    if *value.data_type() == TensorElementType::String {
        let (_, strings) = value.try_extract_strings().map_err(refused)?;
        return Tensor::from_strings(&shape, strings.into_iter().map(Bytes::from).collect());
    }
    let Some(&(dtype, _)) = TYPES.iter().find(|(_, ty)| ty == value.data_type()) else {
        return Err(unsupported!("{} cannot be read from ONNX Runtime", value.data_type()));
    };
    let bytes = match dtype.byte_len(shape.iter().product()) {
        None | Some(0) => Bytes::new(),
        // SAFETY: outputs that are not bound to a device are in main memory, and their type and shape give this length.
        Some(len) => Bytes::copy_from_slice(unsafe { std::slice::from_raw_parts(value.data_ptr().cast::<u8>(), len) }),
    };
    Tensor::from_bytes(dtype, &shape, bytes)
}
