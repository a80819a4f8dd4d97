//! Parsing types, and the elements of tensors.

use half::{bf16, f16};

use super::Parser;
use super::cursor::Cursor;
use crate::error::{Context, Result, ensure, invalid};
use crate::ir::{
    DeclaredDim, DimSize, Encoding, StoredTensor, TensorType, Type, TypeKind, check_nesting, check_rank, stored_shape,
};
use crate::tensor::{DType, Element, Shape, Tensor, element_count, type_name, words};
use crate::text::syntax::element_type;

/// The element type and sizes of a type that is fit to have elements.
fn concrete(ty: Option<&Type>) -> Result<(DType, Shape)> {
    let Some(TypeKind::Tensor(TensorType { dtype, shape: Some(dims) })) = ty.map(|ty| &ty.kind) else {
        return Err(invalid!("it needs a tensor type with a shape, such as `float[2,3]`"));
    };
    ensure!(dtype.name().is_some(), "it has no element type");
    let size = |dim: &DeclaredDim| match dim.size {
        DimSize::Value(size) => Ok(size),
        _ => Err(invalid!("each of its sizes must be a number")),
    };
    Ok((*dtype, stored_shape(&dims.iter().map(size).collect::<Result<Vec<_>>>()?)?))
}

/// Builds a real tensor, or a complex one from pairs of floats.
fn from_floats<T: Element>(dtype: DType, shape: &[usize], floats: Vec<T>) -> Result<Tensor> {
    let needed = element_count(shape)? * if dtype == T::DTYPE { 1 } else { 2 };
    ensure!(floats.len() == needed, "{} needs {needed} values, but has {}", type_name(dtype, shape), floats.len());
    Tensor::from_bytes(dtype, shape, Tensor::vector(floats).bytes().clone())
}

impl<'a> Parser<'a> {
    pub(super) fn ty(&mut self, depth: usize) -> Result<Type> {
        self.at.check(check_nesting(depth, "types"))?;
        let keyword = self.at.peek_word();
        if !matches!(keyword, "seq" | "optional" | "map" | "sparse_tensor" | "opaque") {
            return Ok(Type { kind: TypeKind::Tensor(self.tensor_type()?), ..Type::default() });
        }
        self.at.word("")?;
        self.at.expect("(")?;
        let inner = |p: &mut Self| (!p.at.sees(")")).then(|| p.ty(depth + 1).map(Box::new)).transpose();
        let kind = match keyword {
            "seq" => TypeKind::Sequence(inner(self)?),
            "optional" => TypeKind::Optional(inner(self)?),
            "sparse_tensor" => TypeKind::SparseTensor(self.tensor_type()?),
            "map" => {
                let key = self.element_type()?;
                self.at.expect(",")?;
                TypeKind::Map(key, inner(self)?)
            }
            _ => match (self.dotted_name()?, self.at.eat(",")) {
                (domain, true) => TypeKind::Opaque(domain, self.dotted_name()?),
                (name, false) => TypeKind::Opaque(None, name),
            },
        };
        self.at.expect(")")?;
        Ok(Type { kind, ..Type::default() })
    }

    fn dotted_name(&mut self) -> Result<Option<String>> {
        if !self.at.sees_name() {
            return Ok(None);
        }
        let mut parts = vec![self.at.name("a name")?];
        while self.at.eat(".") {
            parts.push(self.at.name("a name")?);
        }
        Ok(Some(parts.join(".")))
    }

    fn element_type(&mut self) -> Result<DType> {
        let dtype = element_type(self.at.peek_word()).ok_or_else(|| self.at.expected("a type, such as `float`"))?;
        self.at.word("")?;
        Ok(dtype)
    }

    /// `float` is a scalar, `float[]` has an unknown rank, and `float[2,N,?]` has three axes.
    fn tensor_type(&mut self) -> Result<TensorType> {
        let (dtype, start) = (self.element_type()?, self.at);
        let dims = self.optional_list("[", "]", |p| {
            Ok(DeclaredDim::from(if p.at.eat("?") {
                DimSize::Unknown
            } else if p.at.sees_name() {
                DimSize::Param(p.at.name("")?.into_owned())
            } else {
                DimSize::Value(p.at.integer()?)
            }))
        })?;
        start.check(check_rank(dims.len()))?;
        Ok(TensorType { dtype, shape: (!dims.is_empty() || !start.sees("[")).then_some(dims) })
    }

    /// `{elements}`, or `["location": "file", ...]` for those in a data file.
    pub(super) fn tensor(&mut self, start: Cursor, name: &str, ty: Option<&Type>) -> Result<StoredTensor> {
        let place = || if name.is_empty() { "a tensor".to_owned() } else { format!("tensor `{name}`") };
        let (dtype, shape) = start.check(concrete(ty).context(place))?;
        let mut encoding = Encoding::Any;
        let built = match dtype {
            _ if self.at.sees("...") => Err(invalid!("its elements were left out when the text was printed")),
            _ if self.at.sees("[") => {
                encoding = Encoding::External;
                let entries = self.string_pairs()?;
                self.data_files.tensor(dtype, &shape, &entries)
            }
            DType::String => Tensor::from_strings(&shape, self.elements(Self::byte_string)?),
            DType::F32 | DType::Complex64 => from_floats::<f32>(dtype, &shape, self.elements(|p| p.at.float())?),
            DType::F64 | DType::Complex128 => from_floats::<f64>(dtype, &shape, self.elements(|p| p.at.float())?),
            _ => words::pack(dtype, &shape, &self.elements(|p| p.word(dtype))?),
        };
        Ok(StoredTensor { encoding, ..start.check(built.context(place))?.into() })
    }

    fn elements<T>(&mut self, element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        // `onnx.printer` opens no brace for a string tensor without elements.
        if self.at.eat("}") {
            return Ok(Vec::new());
        }
        self.optional_list("{", "}", element)
    }

    /// An integer, or the bit pattern of a narrow float.
    fn word(&mut self, dtype: DType) -> Result<i64> {
        let start = self.at;
        if matches!(dtype, DType::F16 | DType::BF16) && !self.at.sees_integer() {
            let value: f64 = self.at.float()?;
            let bits =
                if dtype == DType::F16 { f16::from_f64(value).to_bits() } else { bf16::from_f64(value).to_bits() };
            return Err(start.locate(invalid!("{dtype} elements are written as bit patterns: {value} is {bits}")));
        }
        let value: i128 = self.at.integer()?;
        // A bit pattern may be written signed or unsigned.
        let (least, greatest) = dtype.integer_range().unwrap_or(match dtype.bits() {
            Some(16) => (i16::MIN.into(), u16::MAX.into()),
            Some(6) => (0, 63),
            _ => (i8::MIN.into(), u8::MAX.into()),
        });
        if !(least..=greatest).contains(&value) {
            return Err(start.locate(invalid!("`{value}` is out of range for {dtype}")));
        }
        Ok(value as i64)
    }
}
