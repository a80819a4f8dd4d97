//! ONNX's element types.

use std::fmt;

macro_rules! element_types {
    ($($variant:ident = $code:literal, $name:literal, $bits:expr;)+) => {
        /// An element type. Types newer than this crate pass through as [`DType::Other`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)+
            /// A `TensorProto.DataType` code that has no variant, 0 (undefined) included.
            Other(i32),
        }

        impl DType {
            /// The type with this `TensorProto.DataType` code.
            pub fn from_code(code: i32) -> DType {
                match code {
                    $($code => DType::$variant,)+
                    other => DType::Other(other),
                }
            }

            /// The `TensorProto.DataType` code.
            pub fn code(self) -> i32 {
                match self {
                    $(DType::$variant => $code,)+
                    DType::Other(code) => code,
                }
            }

            /// The type with this name in ONNX's text syntax.
            pub fn from_name(name: &str) -> Option<DType> {
                match name {
                    $($name => Some(DType::$variant),)+
                    _ => None,
                }
            }

            /// The name in ONNX's text syntax.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(DType::$variant => Some($name),)+
                    DType::Other(_) => None,
                }
            }

            /// Bits per element in `raw_data`; `None` for strings and unknown types.
            pub fn bits(self) -> Option<usize> {
                match self {
                    $(DType::$variant => $bits,)+
                    DType::Other(_) => None,
                }
            }
        }
    };
}

element_types! {
    F32 = 1, "float", Some(32);
    U8 = 2, "uint8", Some(8);
    I8 = 3, "int8", Some(8);
    U16 = 4, "uint16", Some(16);
    I16 = 5, "int16", Some(16);
    I32 = 6, "int32", Some(32);
    I64 = 7, "int64", Some(64);
    String = 8, "string", None;
    Bool = 9, "bool", Some(8);
    F16 = 10, "float16", Some(16);
    F64 = 11, "double", Some(64);
    U32 = 12, "uint32", Some(32);
    U64 = 13, "uint64", Some(64);
    Complex64 = 14, "complex64", Some(64);
    Complex128 = 15, "complex128", Some(128);
    BF16 = 16, "bfloat16", Some(16);
    F8E4M3Fn = 17, "float8e4m3fn", Some(8);
    F8E4M3Fnuz = 18, "float8e4m3fnuz", Some(8);
    F8E5M2 = 19, "float8e5m2", Some(8);
    F8E5M2Fnuz = 20, "float8e5m2fnuz", Some(8);
    U4 = 21, "uint4", Some(4);
    I4 = 22, "int4", Some(4);
    F4E2M1 = 23, "float4e2m1", Some(4);
    F8E8M0 = 24, "float8e8m0", Some(8);
    U2 = 25, "uint2", Some(2);
    I2 = 26, "int2", Some(2);
    F6E2M3 = 27, "float6e2m3", Some(6);
    F6E3M2 = 28, "float6e3m2", Some(6);
}

impl DType {
    /// Bytes per element, for types whose elements fill whole bytes.
    pub fn size(self) -> Option<usize> {
        self.bits().filter(|bits| bits % 8 == 0).map(|bits| bits / 8)
    }

    /// Bytes that `count` packed elements take; `None` if that is unknown or overflows.
    pub fn byte_len(self, count: usize) -> Option<usize> {
        Some(count.checked_mul(self.bits()?)?.div_ceil(8))
    }

    /// One of the four floating-point types that operators compute in.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// The bits of precision of one of those four types, the implicit one included.
    pub(crate) fn significand_bits(self) -> Option<i32> {
        match self {
            DType::BF16 => Some(8),
            DType::F16 => Some(11),
            DType::F32 => Some(24),
            DType::F64 => Some(53),
            _ => None,
        }
    }

    /// A signed or unsigned integer of 8 to 64 bits.
    pub fn is_integer(self) -> bool {
        self.integer_range().is_some()
    }

    /// The least and greatest value of an integer type of 8 to 64 bits.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = self.bits()?;
        match self {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => write!(f, "element type {}", self.code()),
        }
    }
}
