//! The three types that all arithmetic is done in: `f32`, `f64`, and `i128`, which holds every integer type.

use std::borrow::Cow;

use half::{bf16, f16};

use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::ops::work::{spend, spend_on};
use crate::tensor::{DType, Element, Tensor, element_count};
use graphwright_kernels::{Gemm, Matrix, Workspace};

/// The most elements in a result or a scratch buffer.
const MAX_ELEMENTS: usize = 1 << 31;

/// Every integer up to this magnitude is an `f64`.
const MAX_EXACT_INTEGER: u128 = 1 << 53;

/// An empty vector with room for a tensor of this shape.
pub fn room_for<T>(shape: &[usize]) -> Result<Vec<T>> {
    let (count, mut values) = (element_count(shape)?, Vec::new());
    spend_on::<T>(count)?;
    if count > MAX_ELEMENTS || values.try_reserve_exact(count).is_err() {
        return Err(Error::Limit(format!("a tensor of shape {shape:?} is too large to compute")));
    }
    Ok(values)
}

/// The elements of a tensor of this shape, all equal to `value`.
pub fn filled<T: Clone>(shape: &[usize], value: T) -> Result<Vec<T>> {
    let mut values = room_for(shape)?;
    values.resize(shape.iter().product(), value);
    Ok(values)
}

/// The elements of a numeric or boolean tensor, exactly.
pub fn floats(tensor: &Tensor) -> Result<Vec<f64>> {
    if matches!(tensor.dtype(), DType::I64 | DType::U64)
        && integers(tensor)?.iter().any(|value| value.unsigned_abs() > MAX_EXACT_INTEGER)
    {
        return Err(unsupported!("an integer is too large for floating-point arithmetic"));
    }
    tensor.to_f64s()
}

/// The one element of a tensor.
pub fn float_scalar(tensor: &Tensor) -> Result<f64> {
    ensure!(tensor.len() == 1, "expected one number, found shape {:?}", tensor.shape());
    Ok(floats(tensor)?[0])
}

/// The one element of an integer or boolean tensor.
pub fn int_scalar(tensor: &Tensor) -> Result<i64> {
    ensure!(tensor.len() == 1, "expected one integer, found shape {:?}", tensor.shape());
    Ok(tensor.to_i64s()?[0])
}

/// The elements of an integer or boolean tensor.
pub fn integers(tensor: &Tensor) -> Result<Vec<i128>> {
    fn widen<T: Element + Into<i128>>(tensor: &Tensor) -> Vec<i128> {
        T::view(tensor.bytes()).iter().map(|&value| value.into()).collect()
    }
    Ok(match tensor.dtype() {
        DType::I64 => widen::<i64>(tensor),
        DType::U64 => widen::<u64>(tensor),
        _ => tensor.to_i64s()?.into_iter().map(i128::from).collect(),
    })
}

/// Rounds to a floating-point type, or truncates to an integer type that can hold the result.
pub fn from_floats(dtype: DType, shape: &[usize], values: Vec<f64>) -> Result<Tensor> {
    let Some((least, greatest)) = dtype.integer_range() else {
        return match dtype {
            DType::F64 => Tensor::new(shape, values),
            DType::Bool => Tensor::from_f64s(dtype, shape, &values),
            _ => f32::store(dtype, shape, values.iter().map(|&value| value as f32).collect()),
        };
    };
    match values.iter().find(|&&value| value.is_nan() || !(least..=greatest).contains(&(value as i128))) {
        Some(value) => Err(unsupported!("converting {value} to {dtype} is left to the implementation")),
        None => Tensor::from_f64s(dtype, shape, &values),
    }
}

/// Wraps around to an integer type. A boolean is true unless the value is 0.
pub fn from_integers(dtype: DType, shape: &[usize], values: Vec<i128>) -> Result<Tensor> {
    let values = values.into_iter();
    let bytes = match dtype {
        DType::Bool => return Tensor::new(shape, values.map(|value| value != 0).collect()),
        DType::I8 | DType::U8 => Tensor::vector(values.map(|value| value as u8).collect::<Vec<_>>()),
        DType::I16 | DType::U16 => Tensor::vector(values.map(|value| value as u16).collect::<Vec<_>>()),
        DType::I32 | DType::U32 => Tensor::vector(values.map(|value| value as u32).collect::<Vec<_>>()),
        DType::I64 | DType::U64 => Tensor::vector(values.map(|value| value as u64).collect::<Vec<_>>()),
        other => return Err(invalid!("expected integers, found {other}")),
    };
    Tensor::from_bytes(dtype, shape, bytes.bytes().clone())
}

/// Applies a function to each element. `f64` has digits enough that `+ - * /` and `sqrt` still round correctly.
pub fn map_floats(tensor: &Tensor, function: impl Fn(f64) -> f64) -> Result<Tensor> {
    if is_single(tensor.dtype()) {
        let values = f32::load(tensor)?.iter().map(|&x| function(x.into()) as f32).collect();
        return f32::store(tensor.dtype(), tensor.shape(), values);
    }
    from_floats(tensor.dtype(), tensor.shape(), floats(tensor)?.into_iter().map(function).collect())
}

/// Whether the type is computed in `f32`.
pub fn is_single(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// Whether the type is computed in `i128`.
pub fn is_integral(dtype: DType) -> bool {
    dtype.is_integer() || dtype == DType::Bool
}

/// A factor of a matrix product.
#[derive(Clone, Copy)]
pub struct Factor<'a, T> {
    data: &'a [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T> Factor<'a, T> {
    /// The row-major matrix at the start of `data`.
    pub fn new(data: &'a [T], rows: usize, columns: usize) -> Self {
        Factor { data, shape: [rows, columns], strides: [columns, 1] }
    }

    pub fn transposed_if(mut self, transpose: bool) -> Self {
        if transpose {
            self.shape.reverse();
            self.strides.reverse();
        }
        self
    }
}

/// A type to compute in.
pub trait Number: Copy + PartialOrd + 'static {
    const ZERO: Self;
    const ONE: Self;
    /// How many terms of a matrix product make one step of work.
    const TERMS_PER_STEP: usize = 1;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn load(tensor: &Tensor) -> Result<Cow<'_, [Self]>>;
    fn store(dtype: DType, shape: &[usize], values: Vec<Self>) -> Result<Tensor>;

    /// A float attribute, if this type holds it.
    fn from_attribute(value: f32) -> Option<Self>;

    /// Counts the work of products that give so many `results`, each a sum of `depth` terms.
    fn spend_on_products(results: usize, depth: usize) -> Result<()> {
        spend(&[results, depth.div_ceil(Self::TERMS_PER_STEP)])
    }

    /// Overwrites the start of `product`.
    fn multiply(a: Factor<Self>, b: Factor<Self>, product: &mut [Self], _: &mut Workspace) {
        let ([rows, depth], columns) = (a.shape, b.shape[1]);
        for (i, row) in product.chunks_mut(columns.max(1)).take(rows).enumerate() {
            row.fill(Self::ZERO);
            for k in 0..depth {
                let left = a.data[i * a.strides[0] + k * a.strides[1]];
                for (j, sum) in row.iter_mut().enumerate() {
                    *sum = sum.plus(left.times(b.data[k * b.strides[0] + j * b.strides[1]]));
                }
            }
        }
    }
}

impl Number for f32 {
    const ZERO: f32 = 0.0;
    const ONE: f32 = 1.0;
    const TERMS_PER_STEP: usize = 16;

    fn plus(self, other: f32) -> f32 {
        self + other
    }

    fn times(self, other: f32) -> f32 {
        self * other
    }

    fn load(tensor: &Tensor) -> Result<Cow<'_, [f32]>> {
        match tensor.dtype() {
            DType::F16 => Ok(f16::view(tensor.bytes()).iter().map(|value| value.to_f32()).collect()),
            DType::BF16 => Ok(bf16::view(tensor.bytes()).iter().map(|value| value.to_f32()).collect()),
            _ => tensor.values(),
        }
    }

    fn store(dtype: DType, shape: &[usize], values: Vec<f32>) -> Result<Tensor> {
        match dtype {
            DType::F32 => Tensor::new(shape, values),
            DType::F16 => Tensor::new(shape, values.into_iter().map(f16::from_f32).collect()),
            DType::BF16 => Tensor::new(shape, values.into_iter().map(bf16::from_f32).collect()),
            other => Err(unsupported!("cannot compute in {other}")),
        }
    }

    fn from_attribute(value: f32) -> Option<f32> {
        Some(value)
    }

    fn multiply(a: Factor<f32>, b: Factor<f32>, product: &mut [f32], workspace: &mut Workspace) {
        let [a, b] = [a, b].map(|factor| Matrix::strided(factor.data, factor.shape, factor.strides));
        Gemm::new(a, b).run(product, workspace);
    }
}

impl Number for f64 {
    const ZERO: f64 = 0.0;
    const ONE: f64 = 1.0;

    fn plus(self, other: f64) -> f64 {
        self + other
    }

    fn times(self, other: f64) -> f64 {
        self * other
    }

    fn load(tensor: &Tensor) -> Result<Cow<'_, [f64]>> {
        floats(tensor).map(Cow::Owned)
    }

    fn store(dtype: DType, shape: &[usize], values: Vec<f64>) -> Result<Tensor> {
        from_floats(dtype, shape, values)
    }

    fn from_attribute(value: f32) -> Option<f64> {
        Some(value.into())
    }
}

/// Wrapping in 128 bits and then in the element type is the same as wrapping in the element type all along.
impl Number for i128 {
    const ZERO: i128 = 0;
    const ONE: i128 = 1;

    fn plus(self, other: i128) -> i128 {
        self.wrapping_add(other)
    }

    fn times(self, other: i128) -> i128 {
        self.wrapping_mul(other)
    }

    fn load(tensor: &Tensor) -> Result<Cow<'_, [i128]>> {
        integers(tensor).map(Cow::Owned)
    }

    fn store(dtype: DType, shape: &[usize], values: Vec<i128>) -> Result<Tensor> {
        from_integers(dtype, shape, values)
    }

    fn from_attribute(value: f32) -> Option<i128> {
        (value.fract() == 0.0).then_some(value as i128)
    }
}

/// Calls a function that is generic over [`Number`] with the type that `$dtype` is computed in.
macro_rules! with_number {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            dtype if is_single(dtype) => $function::<f32>($($argument),*),
            dtype if is_integral(dtype) => $function::<i128>($($argument),*),
            _ => $function::<f64>($($argument),*),
        }
    };
}

pub(crate) use with_number;

/// The elements of an input that must have this shape.
pub fn floats_shaped(tensor: &Tensor, shape: &[usize]) -> Result<Vec<f64>> {
    ensure!(tensor.shape() == shape, "an input needs shape {shape:?}, but has {:?}", tensor.shape());
    floats(tensor)
}

/// As [`floats_shaped`], for an input that is all `otherwise` when it is omitted.
pub fn floats_or(tensor: Option<&Tensor>, shape: &[usize], otherwise: f64) -> Result<Vec<f64>> {
    tensor.map_or_else(|| filled(shape, otherwise), |tensor| floats_shaped(tensor, shape))
}

/// Turns an index into a position below `len`.
pub fn position_below(index: i64, len: usize) -> Result<usize> {
    usize::try_from(index).ok().filter(|&at| at < len).ok_or_else(|| invalid!("index {index} is outside 0..{len}"))
}
