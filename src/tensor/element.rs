//! The Rust types that a tensor's bytes can be read as.

use std::borrow::Cow;
use std::fmt::Debug;

use bytemuck::{NoUninit, Pod};
use half::{bf16, f16};

use super::DType;

#[cfg(target_endian = "big")]
compile_error!("tensors are viewed in place as ONNX's little-endian bytes");

/// A Rust type that stands for one [`DType`]. It is implemented for the everyday types and sealed.
pub trait Element: sealed::Sealed + NoUninit + Debug + Default + PartialOrd + Send + Sync {
    /// The element type that this Rust type stands for.
    const DTYPE: DType;

    /// Reads little-endian bytes, in place where their alignment allows.
    fn view(bytes: &[u8]) -> Cow<'_, [Self]>;

    /// The nearest `f64`.
    fn to_f64(self) -> f64;

    /// The nearest value: floats round to even, integers truncate and saturate.
    fn from_f64(value: f64) -> Self;
}

mod sealed {
    pub trait Sealed {}
}

/// Weights inside a mapped file sit at any offset, so a copy is sometimes needed.
fn view_plain<T: Pod>(bytes: &[u8]) -> Cow<'_, [T]> {
    match bytemuck::try_cast_slice(bytes) {
        Ok(aligned) => Cow::Borrowed(aligned),
        Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(bytes)),
    }
}

macro_rules! element {
    ($type:ty, $dtype:ident, $view:expr, $to:expr, $from:expr) => {
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            fn view(bytes: &[u8]) -> Cow<'_, [Self]> {
                $view(bytes)
            }

            fn to_f64(self) -> f64 {
                $to(self)
            }

            fn from_f64(value: f64) -> Self {
                $from(value)
            }
        }
    };
    ($($type:ty: $dtype:ident),+) => {
        $(element!($type, $dtype, view_plain, |x| x as f64, |x| x as $type);)+
    };
}

element!(f32: F32, f64: F64, i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
element!(f16, F16, view_plain, f16::to_f64, f16::from_f64);
element!(bf16, BF16, view_plain, bf16::to_f64, bf16::from_f64);
element!(bool, Bool, view_bools, f64::from, |x| x != 0.0);

fn view_bools(bytes: &[u8]) -> Cow<'_, [bool]> {
    match bytemuck::checked::try_cast_slice(bytes) {
        Ok(valid) => Cow::Borrowed(valid),
        Err(_) => bytes.iter().map(|&byte| byte != 0).collect(),
    }
}

/// Evaluates `$body` with `$T` bound to the [`Element`] type of `$dtype`, or `$otherwise` if it has none.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr) => {
        $crate::tensor::with_element!(@among $dtype, $T, $body, $otherwise, F32 f32, F64 f64, F16 half::f16,
            BF16 half::bf16, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, Bool bool)
    };
    (@among $dtype:expr, $T:ident, $body:expr, $otherwise:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $($crate::tensor::DType::$variant => {
                type $T = $type;
                $body
            })+
            _ => $otherwise,
        }
    };
}

pub(crate) use with_element;
