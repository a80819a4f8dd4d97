//! Typed, immutable, shareable bytes.

mod container;
mod dtype;
mod element;
pub(crate) mod words;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use ndarray::{ArrayBase, ArrayD, Data, Dimension, IxDyn};
use smallvec::SmallVec;

pub(crate) use container::{Container, Sequence, flatten_containers};
pub use dtype::DType;
pub use element::Element;
pub(crate) use element::with_element;

use crate::error::{Result, ensure, invalid, unsupported};

/// The sizes of a tensor's axes.
pub(crate) type Shape = SmallVec<[usize; 4]>;

/// A dense row-major tensor. Cloning shares the data, which may live in a mapped file.
///
/// Equality compares bits: NaN equals itself, and the two zeros differ.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor(Arc<Inner>);

#[derive(PartialEq, Eq, Hash)]
struct Inner {
    dtype: DType,
    shape: Shape,
    storage: Storage,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Storage {
    /// Laid out as ONNX's `raw_data`.
    Packed(Bytes),
    Strings(Arc<[Bytes]>),
    Container(Container),
}

struct Owned<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// The number of elements in a shape, or an error if its sizes multiply past `isize::MAX`.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    // Zeros are set aside so that strides cannot overflow either.
    let nonzero = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    let count =
        nonzero.filter(|&n| isize::try_from(n).is_ok()).ok_or_else(|| invalid!("shape {shape:?} is too large"))?;
    Ok(if shape.contains(&0) { 0 } else { count })
}

/// A type for a message, as in `float[2, 3]`. A scalar is `float`, since `float[]` means an unknown rank.
pub(crate) fn type_name(dtype: DType, shape: &[usize]) -> String {
    if shape.is_empty() { dtype.to_string() } else { format!("{dtype}{shape:?}") }
}

impl Tensor {
    /// Takes ownership of `values`, whose length must match `shape`.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Tensor> {
        Tensor::from_bytes(T::DTYPE, shape, Bytes::from_owner(Owned(values)))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Tensor {
        Tensor::assemble(T::DTYPE, &[], Storage::Packed(Bytes::from_owner(Owned(vec![value]))))
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(values: impl Into<Vec<T>>) -> Tensor {
        let values = values.into();
        Tensor::assemble(T::DTYPE, &[values.len()], Storage::Packed(Bytes::from_owner(Owned(values))))
    }

    /// Shares `bytes`, laid out as ONNX's `raw_data`. Their length is checked unless the type is unknown.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Tensor> {
        ensure!(dtype != DType::String, "strings cannot be stored as raw bytes");
        let count = element_count(shape)?;
        if dtype.bits().is_some() {
            let needed = dtype.byte_len(count).ok_or_else(|| invalid!("shape {shape:?} is too large"))?;
            ensure!(bytes.len() == needed, "{} needs {needed} bytes, but has {}", type_name(dtype, shape), bytes.len());
        }
        Ok(Tensor::assemble(dtype, shape, Storage::Packed(bytes)))
    }

    /// A tensor of strings, which need not be UTF-8.
    pub fn from_strings(shape: &[usize], strings: Vec<Bytes>) -> Result<Tensor> {
        let count = element_count(shape)?;
        ensure!(
            strings.len() == count,
            "{} needs {count} strings, but has {}",
            type_name(DType::String, shape),
            strings.len()
        );
        Ok(Tensor::assemble(DType::String, shape, Storage::Strings(strings.into())))
    }

    /// Rounds `values` to `dtype`, as [`Element::from_f64`] does.
    pub fn from_f64s(dtype: DType, shape: &[usize], values: &[f64]) -> Result<Tensor> {
        with_element!(dtype, T => Tensor::new(shape, values.iter().map(|&v| T::from_f64(v)).collect()),
            _ => Err(unsupported!("cannot compute in {dtype}")))
    }

    /// Copies an ndarray array of any layout.
    pub fn from_array<T: Element, S: Data<Elem = T>, D: Dimension>(array: &ArrayBase<S, D>) -> Tensor {
        let values = array.as_slice().map_or_else(|| array.iter().copied().collect(), <[T]>::to_vec);
        Tensor::assemble(T::DTYPE, array.shape(), Storage::Packed(Bytes::from_owner(Owned(values))))
    }

    fn assemble(dtype: DType, shape: &[usize], storage: Storage) -> Tensor {
        Tensor(Arc::new(Inner { dtype, shape: shape.into(), storage }))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// Its [`type_name`].
    pub(crate) fn type_name(&self) -> String {
        type_name(self.dtype(), self.shape())
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.shape.iter().product()
    }

    /// Whether an axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.0.shape.contains(&0)
    }

    /// The bytes that the elements take in a file. This does not touch the data.
    pub fn byte_len(&self) -> usize {
        match &self.0.storage {
            Storage::Packed(bytes) => bytes.len(),
            Storage::Strings(strings) => strings.iter().map(Bytes::len).sum(),
            Storage::Container(_) => 0,
        }
    }

    /// The elements as ONNX's `raw_data`, at any alignment; empty for strings.
    pub fn bytes(&self) -> &Bytes {
        static NONE: Bytes = Bytes::new();
        match &self.0.storage {
            Storage::Packed(bytes) => bytes,
            Storage::Strings(_) | Storage::Container(_) => &NONE,
        }
    }

    /// The elements of a string tensor.
    pub fn strings(&self) -> Option<&[Bytes]> {
        match &self.0.storage {
            Storage::Packed(_) | Storage::Container(_) => None,
            Storage::Strings(strings) => Some(strings),
        }
    }

    /// The elements, which must have type `T`. They are copied only if they are stored unaligned.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        ensure!(self.dtype() == T::DTYPE, "expected {} elements, found {}", T::DTYPE, self.dtype());
        Ok(T::view(self.bytes()))
    }

    /// Copies the elements, which must have type `T`, into an ndarray array.
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(IxDyn(self.shape()), self.values()?.into_owned()).map_err(|error| invalid!("{error}"))
    }

    /// The elements of any numeric or boolean tensor, widened. Integers beyond 2^53 are rounded.
    pub fn to_f64s(&self) -> Result<Vec<f64>> {
        with_element!(self.dtype(), T => Ok(T::view(self.bytes()).iter().map(|&v| Element::to_f64(v)).collect()),
            _ => Err(unsupported!("cannot compute in {}", self.dtype())))
    }

    /// Whether the elements are numbers, and none is infinite or NaN.
    pub(crate) fn is_finite(&self) -> bool {
        with_element!(self.dtype(), T => T::view(self.bytes()).iter().all(|&v| Element::to_f64(v).is_finite()),
            _ => false)
    }

    /// The elements of an integer or boolean tensor, exactly.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        match self.dtype() {
            DType::I64 => Ok(i64::view(self.bytes()).into_owned()),
            DType::U64 => {
                let narrow = |&v: &u64| i64::try_from(v).map_err(|_| invalid!("{v} does not fit in int64"));
                u64::view(self.bytes()).iter().map(narrow).collect()
            }
            narrow if narrow.is_integer() || narrow == DType::Bool => {
                Ok(self.to_f64s()?.into_iter().map(|v| v as i64).collect())
            }
            other => Err(invalid!("expected integers, found {other}")),
        }
    }

    /// The same data under another shape with as many elements.
    pub fn reshape(&self, shape: &[usize]) -> Result<Tensor> {
        ensure!(element_count(shape)? == self.len(), "cannot reshape {:?} to {shape:?}", self.shape());
        Ok(Tensor::assemble(self.dtype(), shape, self.0.storage.clone()))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        f.write_str(&self.type_name())?;
        if self.len() > SHOWN {
            return Ok(());
        }
        with_element!(self.dtype(), T => write!(f, " {:?}", T::view(self.bytes())),
            _ => self.strings().map_or(Ok(()), |strings| write!(f, " {strings:?}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unaligned_bytes_read_correctly() {
        let padded: Vec<u8> = [0].into_iter().chain(1.5f32.to_le_bytes()).collect();
        let tensor = Tensor::from_bytes(DType::F32, &[1], Bytes::from(padded).slice(1..)).unwrap();
        assert_eq!(*tensor.values::<f32>().unwrap(), [1.5]);
    }

    #[test]
    fn sizes_are_checked() {
        assert!(Tensor::new(&[2, 2], vec![0f32; 3]).is_err());
        assert!(Tensor::new(&[1 << 62, 1 << 62, 0], Vec::<f32>::new()).is_err());
        assert_eq!(Tensor::from_bytes(DType::I4, &[3], Bytes::from_static(&[0, 0])).unwrap().len(), 3);
    }

    #[test]
    fn int64_keeps_all_its_bits() {
        assert_eq!(Tensor::vector([(1i64 << 53) + 1]).to_i64s().unwrap(), [(1 << 53) + 1]);
    }

    #[test]
    fn arrays_are_copied_in_row_major_order() {
        let array = ndarray::array![[1, 2], [3, 4]];
        assert_eq!(Tensor::from_array(&array.t()).to_array::<i32>().unwrap(), array.t().into_dyn());
    }
}
