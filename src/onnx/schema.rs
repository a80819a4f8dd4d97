//! The field numbers of `onnx.proto`, one module per message. A field that is not listed passes through unread.

use crate::tensor::DType;

macro_rules! messages {
    ($($message:ident { $($field:ident = $number:literal),+ })+) => {$(
        pub(super) mod $message {
            $(pub const $field: u32 = $number;)+
        }
    )+};
}

messages! {
    model {
        IR_VERSION = 1, PRODUCER_NAME = 2, PRODUCER_VERSION = 3, DOMAIN = 4, MODEL_VERSION = 5, DOC_STRING = 6,
        GRAPH = 7, OPSET_IMPORT = 8, METADATA_PROPS = 14, TRAINING_INFO = 20, FUNCTIONS = 25
    }
    opset { DOMAIN = 1, VERSION = 2 }
    entry { KEY = 1, VALUE = 2 }
    graph {
        NODE = 1, NAME = 2, INITIALIZER = 5, DOC_STRING = 10, INPUT = 11, OUTPUT = 12, VALUE_INFO = 13,
        QUANTIZATION_ANNOTATION = 14, SPARSE_INITIALIZER = 15, METADATA_PROPS = 16
    }
    annotation { TENSOR_NAME = 1, PARAMETERS = 2 }
    function {
        NAME = 1, INPUT = 4, OUTPUT = 5, ATTRIBUTE = 6, NODE = 7, DOC_STRING = 8, OPSET_IMPORT = 9, DOMAIN = 10,
        ATTRIBUTE_PROTO = 11, VALUE_INFO = 12, OVERLOAD = 13, METADATA_PROPS = 14
    }
    node {
        INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOC_STRING = 6, DOMAIN = 7, OVERLOAD = 8,
        METADATA_PROPS = 9
    }
    attribute {
        NAME = 1, F = 2, I = 3, S = 4, T = 5, G = 6, FLOATS = 7, INTS = 8, STRINGS = 9, TENSORS = 10, GRAPHS = 11,
        DOC_STRING = 13, TP = 14, TYPE_PROTOS = 15, TYPE = 20, REF_ATTR_NAME = 21, SPARSE_TENSOR = 22,
        SPARSE_TENSORS = 23
    }
    tensor {
        DIMS = 1, DATA_TYPE = 2, FLOAT_DATA = 4, INT32_DATA = 5, STRING_DATA = 6, INT64_DATA = 7, NAME = 8,
        RAW_DATA = 9, DOUBLE_DATA = 10, UINT64_DATA = 11, DOC_STRING = 12, EXTERNAL_DATA = 13, DATA_LOCATION = 14,
        METADATA_PROPS = 16
    }
    sparse { VALUES = 1, INDICES = 2, DIMS = 3 }
    value_info { NAME = 1, TYPE = 2, DOC_STRING = 3, METADATA_PROPS = 4 }
    ty { TENSOR = 1, SEQUENCE = 4, MAP = 5, DENOTATION = 6, OPAQUE = 7, SPARSE_TENSOR = 8, OPTIONAL = 9 }
    dim { VALUE = 1, PARAM = 2, DENOTATION = 3 }
}

/// Each kind of type holds at most two fields: an element type or key, then a shape or value type.
pub(super) mod kind {
    pub const FIRST: u32 = 1;
    pub const SECOND: u32 = 2;
}

/// The only field of `TensorShapeProto`.
pub(super) const SHAPE_DIM: u32 = 1;

/// `TensorProto.DataLocation.EXTERNAL`.
pub(super) const EXTERNAL: i64 = 1;

/// The field that holds an attribute's content, for each `AttributeType` code from 1 on.
pub(super) const ATTRIBUTE_FIELDS: [u32; 14] = {
    use attribute::*;
    [F, I, S, T, G, FLOATS, INTS, STRINGS, TENSORS, GRAPHS, SPARSE_TENSOR, SPARSE_TENSORS, TP, TYPE_PROTOS]
};

/// The repeated field that lists elements of this type.
pub(super) fn typed_field(dtype: DType) -> u32 {
    match dtype {
        DType::F32 | DType::Complex64 => tensor::FLOAT_DATA,
        DType::F64 | DType::Complex128 => tensor::DOUBLE_DATA,
        DType::I64 => tensor::INT64_DATA,
        DType::U32 | DType::U64 => tensor::UINT64_DATA,
        DType::String => tensor::STRING_DATA,
        _ => tensor::INT32_DATA,
    }
}
