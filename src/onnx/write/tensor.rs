//! Writing `TensorProto` and `SparseTensorProto`, and laying out the data file.

use bytes::Bytes;

use super::Writer;
use crate::ir::{Encoding, SparseTensor, StoredTensor, refuse_failed_download};
use crate::onnx::schema::{EXTERNAL, sparse, tensor, typed_field};
use crate::tensor::{DType, Tensor, words};

/// Smaller tensors stay in the model.
const EXTERNAL_FROM: usize = 1024;

/// A list of integers may be longer and still decide a shape, as the sizes of a Split into many parts do.
const LISTS_EXTERNAL_FROM: usize = 1 << 20;

/// Which weights go to the data file of the given name. None does that shape inference may read: ONNX's and ONNX
/// Runtime's do not look there, and fail.
#[derive(Clone, Copy)]
pub(crate) enum Placement<'a> {
    /// None.
    Inline,
    /// Those that were read from a data file, and those that are new.
    AsRead(&'a str),
    /// Those that were inline too.
    Large(&'a str),
}

impl<'a> Placement<'a> {
    fn data_file(self, stored: &StoredTensor) -> Option<&'a str> {
        match (self, stored.encoding) {
            _ if may_decide_shape(&stored.tensor) || is_verbatim(stored) => None,
            (Placement::AsRead(file), Encoding::External | Encoding::Any) | (Placement::Large(file), _) => Some(file),
            _ => None,
        }
    }
}

/// This goes by the tensor alone, since any operator of any domain may read one for its shapes.
fn may_decide_shape(tensor: &Tensor) -> bool {
    let is_list = tensor.rank() == 1 && matches!(tensor.dtype(), DType::I32 | DType::I64);
    tensor.bytes().len() < if is_list { LISTS_EXTERNAL_FROM } else { EXTERNAL_FROM }
}

/// Whether the tensor's bytes are the typed fields of an unknown element type, as they were read.
fn is_verbatim(stored: &StoredTensor) -> bool {
    stored.encoding == Encoding::Typed && matches!(stored.tensor.dtype(), DType::Other(_))
}

/// Runtimes map large weights, which needs Windows's 64 KiB granularity. The rest align to a cache line or a page.
fn alignment(size: usize) -> u64 {
    match size {
        ..0x1_0000 => 64,
        0x1_0000..0x10_0000 => 4 << 10,
        _ => 64 << 10,
    }
}

impl Writer<'_> {
    /// Writes a tensor under `name`, or else under its own.
    pub(super) fn tensor(&mut self, number: u32, stored: &StoredTensor, name: Option<&str>) {
        self.place_tensor(number, stored, name, self.placement.data_file(stored));
    }

    fn place_tensor(&mut self, number: u32, stored: &StoredTensor, name: Option<&str>, data_file: Option<&str>) {
        let (content, notes) = (&stored.tensor, &stored.notes);
        let is_typed = data_file.is_none() && (stored.encoding == Encoding::Typed || content.dtype() == DType::String);
        let opened = self.out.open(number);
        content.shape().iter().for_each(|&size| self.out.int(tensor::DIMS, size as i64));
        self.out.int(tensor::DATA_TYPE, content.dtype().code().into());
        if is_verbatim(stored) {
            self.out.append(content.bytes());
        } else if is_typed && !content.is_empty() {
            self.typed_elements(content);
        }
        self.out.optional_text(tensor::NAME, name.or(stored.name.as_deref()));
        if !is_typed && data_file.is_none() {
            self.out.bytes(tensor::RAW_DATA, content.bytes());
        }
        self.out.optional_text(tensor::DOC_STRING, notes.doc());
        if let Some(file) = data_file {
            self.external_elements(content.bytes(), file);
        } else if notes.is_unusual(tensor::DATA_LOCATION) {
            self.out.int(tensor::DATA_LOCATION, 0);
        }
        self.trailer(tensor::METADATA_PROPS, notes);
        self.out.close(opened);
    }

    fn typed_elements(&mut self, content: &Tensor) {
        match typed_field(content.dtype()) {
            number @ tensor::STRING_DATA => {
                content.strings().into_iter().flatten().for_each(|string| self.out.bytes(number, string));
            }
            number @ (tensor::FLOAT_DATA | tensor::DOUBLE_DATA) => self.out.bytes(number, content.bytes()),
            number => self.message(number, |w| words::unpack(content).for_each(|word| w.out.varint(word))),
        }
    }

    fn external_elements(&mut self, bytes: &Bytes, file: &str) {
        let offset = *self.offsets.entry((bytes.as_ptr(), bytes.len())).or_insert_with(|| {
            if self.data.len() == 0 && refuse_failed_download(bytes).is_err() {
                // A weight may spell anything, but the file must not be taken for what it spells.
                self.data.verbatim(&[0]);
            }
            self.data.align(alignment(bytes.len()));
            self.data.append(bytes);
            self.data.len() - bytes.len() as u64
        });
        self.entry(tensor::EXTERNAL_DATA, "location", file);
        self.entry(tensor::EXTERNAL_DATA, "offset", &offset.to_string());
        self.entry(tensor::EXTERNAL_DATA, "length", &bytes.len().to_string());
        self.out.int(tensor::DATA_LOCATION, EXTERNAL);
    }

    /// Sparse tensors stay inline, since ONNX's own loader does not look for their data files.
    pub(super) fn sparse_tensor(&mut self, number: u32, content: &SparseTensor, name: Option<&str>) {
        self.message(number, |w| {
            w.place_tensor(sparse::VALUES, &content.values, name, None);
            if !(content.indices.tensor.is_empty() && content.notes.is_unusual(sparse::INDICES)) {
                w.place_tensor(sparse::INDICES, &content.indices, None, None);
            }
            content.dims.iter().for_each(|&size| w.out.int(sparse::DIMS, size));
            w.out.verbatim(content.notes.opaque());
        });
    }
}
