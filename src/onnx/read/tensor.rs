//! Reading `TensorProto` and `SparseTensorProto`.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Reader;
use super::wire::{Field, Fields, Rest};
use crate::error::{Context, Result, ensure, invalid};
use crate::ir::{Encoding, SparseTensor, StoredTensor, stored_shape};
use crate::onnx::schema::{EXTERNAL, sparse, tensor, typed_field};
use crate::support::raw_names;
use crate::tensor::{DType, Tensor, element_count, words};

/// The fields of a `TensorProto` that decide its elements.
#[derive(Default)]
struct Content<'a> {
    dims: SmallVec<[i64; 4]>,
    code: i32,
    raw: Option<&'a [u8]>,
    typed: Vec<Field<'a>>,
    is_external: bool,
    external: Vec<Field<'a>>,
}

impl<'a> Reader<'a> {
    /// Reads a tensor, and gives its name apart.
    pub(super) fn tensor(&mut self, mut fields: Fields<'a>) -> Result<(Option<Cow<'a, str>>, StoredTensor)> {
        let (mut name, mut content, mut rest) = (None, Content::default(), Rest::default());
        while let Some(field) = fields.next()? {
            match field.number {
                tensor::DIMS => field.ints(&mut content.dims)?,
                tensor::DATA_TYPE => content.code = field.int()? as i32,
                tensor::NAME => name = Some(self.text(field)?),
                tensor::RAW_DATA => content.raw = Some(field.bytes()?),
                tensor::FLOAT_DATA
                | tensor::DOUBLE_DATA
                | tensor::INT32_DATA
                | tensor::INT64_DATA
                | tensor::UINT64_DATA
                | tensor::STRING_DATA => content.typed.push(field),
                tensor::EXTERNAL_DATA => content.external.push(field),
                tensor::DATA_LOCATION => {
                    let location = field.int()?;
                    ensure!(matches!(location, 0 | EXTERNAL), "a tensor has the unknown data location {location}");
                    content.is_external = location == EXTERNAL;
                    rest.unusual_if(tensor::DATA_LOCATION, true);
                }
                tensor::DOC_STRING => rest.doc = Some(self.text(field)?.into_owned()),
                tensor::METADATA_PROPS => rest.metadata(field, self.entry(field)),
                _ => rest.keep(field),
            }
        }
        let place = || name.as_ref().map_or("a tensor".to_owned(), |name| format!("tensor `{name}`"));
        let (tensor, encoding) = self.elements(&content).context(place)?;
        Ok((name, StoredTensor { tensor, name: None, encoding, notes: rest.into_notes() }))
    }

    pub(super) fn named_tensor(&mut self, message: Field<'a>) -> Result<StoredTensor> {
        let (name, stored) = self.tensor(message.fields()?)?;
        Ok(StoredTensor { name: name.map(Cow::into_owned), ..stored })
    }

    fn elements(&mut self, content: &Content<'a>) -> Result<(Tensor, Encoding)> {
        ensure!(content.code > 0, "it has no element type");
        let (dtype, shape) = (DType::from_code(content.code), stored_shape(&content.dims)?);
        let has_typed = !content.typed.is_empty();
        let raw = content.raw.filter(|raw| !raw.is_empty() || !has_typed && dtype != DType::String);
        let places = [content.raw.is_some(), has_typed, content.is_external || !content.external.is_empty()];
        if places.iter().filter(|&&used| used).count() > 1 {
            self.warnings.insert("a tensor gives its elements in two places: only the one in use is kept".to_owned());
        }
        if content.is_external {
            let entries: Vec<_> = content.external.iter().filter_map(|&field| self.entry(field)).collect();
            let is_text = |(_, value): &(String, String)| raw_names::plain(value.as_bytes()).is_some();
            ensure!(entries.iter().all(is_text), "the location of its data file is not UTF-8");
            Ok((self.data_files.tensor(dtype, &shape, &entries)?, Encoding::External))
        } else if let Some(raw) = raw {
            Ok((Tensor::from_bytes(dtype, &shape, self.source.slice_ref(raw))?, Encoding::Raw))
        } else {
            Ok((self.typed_elements(dtype, &shape, &content.typed)?, Encoding::Typed))
        }
    }

    fn typed_elements(&mut self, dtype: DType, shape: &[usize], fields: &[Field<'a>]) -> Result<Tensor> {
        if let DType::Other(_) = dtype {
            // Nothing says how such a type is packed, so the fields themselves stand in for its elements.
            let records: Vec<_> = fields.iter().map(|field| field.record).collect();
            return Tensor::from_bytes(dtype, shape, records.concat().into());
        }
        let number = typed_field(dtype);
        ensure!(fields.iter().all(|field| field.number == number), "its elements are not in the field for {dtype}");
        match number {
            tensor::STRING_DATA => {
                let strings = fields.iter().map(|field| Ok(self.source.slice_ref(field.bytes()?)));
                Tensor::from_strings(shape, strings.collect::<Result<_>>()?)
            }
            tensor::FLOAT_DATA | tensor::DOUBLE_DATA => {
                let width = if number == tensor::FLOAT_DATA { 4 } else { 8 };
                // One packed run is laid out as `raw_data` is, and stays in the file.
                let bytes = match fields.iter().map(|field| field.fixed(width)).collect::<Result<Vec<_>>>()?[..] {
                    [run] => self.source.slice_ref(run),
                    ref runs => runs.concat().into(),
                };
                Tensor::from_bytes(dtype, shape, bytes)
            }
            _ => {
                let mut listed = Vec::new();
                fields.iter().try_for_each(|field| field.ints(&mut listed))?;
                if dtype != DType::I32 && listed.iter().any(|&word| words::narrow(dtype, word) != word) {
                    self.warnings
                        .insert(format!("a {dtype} tensor lists values out of range: their low bits are kept"));
                }
                words::pack(dtype, shape, &listed)
            }
        }
    }

    pub(super) fn sparse_tensor(&mut self, message: Field<'a>) -> Result<SparseTensor> {
        let (mut values, mut indices, mut dims, mut rest) = (None, None, Vec::new(), Rest::default());
        let mut fields = message.fields()?;
        while let Some(field) = fields.next()? {
            match field.number {
                sparse::VALUES => field.once(&mut values)?,
                sparse::INDICES => field.once(&mut indices)?,
                sparse::DIMS => field.ints(&mut dims)?,
                _ => rest.keep(field),
            }
        }
        let values = self.named_tensor(values.ok_or_else(|| invalid!("a sparse tensor has no values"))?)?;
        let place = || format!("sparse tensor `{}`", values.name.as_deref().unwrap_or(""));
        stored_shape(&dims).and_then(|shape| element_count(&shape)).context(place)?;
        rest.unusual_if(sparse::INDICES, indices.is_none());
        let indices = indices.map_or_else(|| Ok(Tensor::vector::<i64>([]).into()), |field| self.named_tensor(field))?;
        let (listed, placed) = (values.tensor.len(), indices.tensor.shape().first().copied().unwrap_or(0));
        ensure!(listed == placed, "{} has {listed} values, but {placed} positions", place());
        Ok(SparseTensor { values, indices, dims, notes: rest.into_notes() })
    }
}
