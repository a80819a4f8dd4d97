//! What is known about a value without running the model.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::dim::Dim;
use crate::error::{Result, invalid};
use crate::tensor::{DType, Shape, Tensor};

/// A symbolic shape.
pub type Dims = SmallVec<[Dim; 4]>;

/// Integer and boolean tensors up to this size carry symbolic contents.
pub const MAX_SYMBOLIC_ELEMENTS: usize = 64;

/// What holds for a value in every run that succeeds. The default knows nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Fact {
    /// The element type, if the value is known to be a tensor.
    pub dtype: Option<DType>,
    /// The shape, if the rank is known.
    pub shape: Option<Dims>,
    /// The elements.
    pub(crate) content: Content,
}

/// What is known about a tensor's elements.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Content {
    /// Nothing.
    #[default]
    Unknown,
    /// Everything.
    Constant(Tensor),
    /// The row-major elements of a small integer or boolean tensor of static shape, where they are known.
    Symbolic(Arc<[Option<Dim>]>),
    /// The value is a sequence of exactly these tensors.
    Sequence(Arc<[Fact]>),
    /// The value is a sequence of any number of such tensors. An opaque size may differ between them.
    SequenceOf(Arc<Fact>),
    /// The value is an optional, and this holds for what it may contain.
    Optional(Arc<Fact>),
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Fact {
        let shape = tensor.shape().iter().map(|&size| Dim::from(size)).collect();
        Fact { dtype: Some(tensor.dtype()), shape: Some(shape), content: Content::Constant(tensor) }
    }
}

impl Fact {
    /// A tensor of unknown content.
    pub fn new(dtype: Option<DType>, shape: Option<Dims>) -> Fact {
        Fact { dtype, shape, content: Content::Unknown }
    }

    /// The same type and shape, with unknown content.
    #[must_use]
    pub fn without_content(&self) -> Fact {
        Fact::new(self.dtype, self.shape.clone())
    }

    /// Adds symbolic elements, which become a constant if all are numbers. They are dropped if they
    /// are too many or do not fit the shape, and so is a number that the element type cannot hold. For an expression
    /// that it has computed, the caller must have ruled that out.
    #[must_use]
    pub fn with_elements(self, elements: impl IntoIterator<Item = Option<Dim>>) -> Fact {
        self.with_elements_from(&mut elements.into_iter())
    }

    /// Not generic, so that it is compiled once and not for each operator.
    fn with_elements_from(mut self, elements: &mut dyn Iterator<Item = Option<Dim>>) -> Fact {
        let (Some(dtype), Some(shape)) = (self.dtype, self.static_shape()) else { return self };
        let range = if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
        let count = crate::tensor::element_count(&shape).ok().filter(|&count| count <= MAX_SYMBOLIC_ELEMENTS);
        let (Some((least, greatest)), Some(count)) = (range, count) else { return self };
        let fits = |dim: &Dim| match dim.as_int() {
            Some(number) => (least..=greatest).contains(&i128::from(number)),
            None => dtype != DType::Bool,
        };
        let elements: Arc<[_]> = elements.take(count + 1).map(|dim| dim.filter(fits)).collect();
        if elements.len() != count {
            return self;
        }
        let numbers: Option<Vec<i64>> = elements.iter().map(|dim| dim.as_ref()?.as_int()).collect();
        self.content = match numbers {
            Some(numbers) => integer_tensor(dtype, &shape, numbers).map_or(Content::Unknown, Content::Constant),
            None if elements.iter().all(Option::is_none) => Content::Unknown,
            None => Content::Symbolic(elements),
        };
        self
    }

    /// The number of axes.
    pub fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(SmallVec::len)
    }

    /// The shape, if every size is a number.
    pub(crate) fn static_shape(&self) -> Option<Shape> {
        self.shape.as_ref()?.iter().map(Dim::as_usize).collect()
    }

    /// The number of elements.
    pub fn element_count(&self) -> Option<Dim> {
        Some(self.shape.as_ref()?.iter().cloned().product())
    }

    /// The whole tensor.
    pub fn constant(&self) -> Option<&Tensor> {
        match &self.content {
            Content::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The elements of a constant integer or boolean tensor.
    pub fn ints(&self) -> Option<Vec<i64>> {
        self.constant()?.to_i64s().ok()
    }

    /// Each element of a small integer or boolean tensor of static shape, where it is known.
    pub fn elements(&self) -> Option<Vec<Option<Dim>>> {
        let count = self.element_count()?.as_usize().filter(|&count| count <= MAX_SYMBOLIC_ELEMENTS)?;
        self.dtype.filter(|&dtype| dtype.is_integer() || dtype == DType::Bool)?;
        match &self.content {
            Content::Unknown => Some(vec![None; count]),
            Content::Constant(_) => Some(self.ints()?.into_iter().map(|number| Some(number.into())).collect()),
            Content::Symbolic(elements) => Some(elements.to_vec()),
            _ => None,
        }
    }

    /// As [`Fact::elements`], if all are known.
    pub(crate) fn known_elements(&self) -> Option<Dims> {
        self.elements()?.into_iter().collect()
    }
}

fn integer_tensor(dtype: DType, shape: &[usize], numbers: Vec<i64>) -> Result<Tensor> {
    match dtype {
        DType::I64 => Tensor::new(shape, numbers),
        DType::U64 => Tensor::new(shape, numbers.into_iter().map(i64::cast_unsigned).collect()),
        narrow => Tensor::from_f64s(narrow, shape, &numbers.into_iter().map(|n| n as f64).collect::<Vec<_>>()),
    }
}

/// Writes, for instance, `float[batch,3]`.
impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            Some(dtype) => write!(f, "{dtype}")?,
            None => write!(f, "?")?,
        }
        match &self.shape {
            Some(shape) => write!(f, "[{}]", shape.iter().map(Dim::to_string).collect::<Vec<_>>().join(",")),
            None => write!(f, "[...]"),
        }
    }
}

/// The shape that NumPy broadcasting gives two operands.
pub fn broadcast_shapes(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape: Dims = long.iter().cloned().collect();
    for (size, other) in shape[long.len() - short.len()..].iter_mut().zip(short) {
        *size = size.broadcast(other).ok_or_else(|| invalid!("sizes {size} and {other} do not broadcast"))?;
    }
    Ok(shape)
}

/// Whether `shape` is sure to broadcast to `target`, and so to leave it as it is.
pub(crate) fn broadcasts_to(shape: &[Dim], target: &[Dim]) -> bool {
    let fits = |(size, full): (&Dim, &Dim)| size == full || *size == 1;
    shape.len() <= target.len() && shape.iter().rev().zip(target.iter().rev()).all(fits)
}
