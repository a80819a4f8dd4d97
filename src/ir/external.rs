//! What a file says about a tensor whose elements lie in another file.

use bytes::Bytes;

use crate::error::{Result, invalid, unsupported};
use crate::tensor::{DType, Tensor, element_count};

/// Finds the files that a model's `external_data` entries name.
pub(crate) trait DataFiles {
    /// The whole content of the file at `location`, relative to the model.
    fn open(&mut self, location: &str) -> Result<Bytes>;

    /// The tensor that these `external_data` entries describe.
    fn tensor(&mut self, dtype: DType, shape: &[usize], entries: &[(String, String)]) -> Result<Tensor> {
        let entry = |key: &str| entries.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_str());
        let number = |key: &str| {
            let parse = |text: &str| text.parse::<usize>().map_err(|_| invalid!("`{text}` is no {key} in a data file"));
            entry(key).map(parse).transpose()
        };
        let location = entry("location").ok_or_else(|| invalid!("its data is external, but has no location"))?;
        let (offset, file) = (number("offset")?.unwrap_or(0), self.open(location)?);
        let stated = number("length")?.filter(|&length| length != 0);
        let length = stated.or(dtype.byte_len(element_count(shape)?)).unwrap_or(file.len().saturating_sub(offset));
        let end = offset.checked_add(length).filter(|&end| end <= file.len()).ok_or_else(|| {
            let size = file.len();
            invalid!("data file `{location}` is truncated: it has {size} bytes, not {length} from offset {offset}")
        })?;
        Tensor::from_bytes(dtype, shape, file.slice(offset..end))
    }
}

/// For a model that comes from memory, and so has no folder.
pub(crate) struct NoDataFiles;

impl DataFiles for NoDataFiles {
    fn open(&mut self, location: &str) -> Result<Bytes> {
        Err(unsupported!("its data is in the file `{location}`, so the model must be loaded from a path"))
    }
}
