//! What a model's tensors held on sample inputs, and the files that keep it.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::extent::Extent;
use super::histogram::{Histogram, RangeMethod};
use super::identity::Identity;
use super::ranges::Grid;
use crate::error::{Context, Result, ensure, invalid, unsupported};
use crate::files;
use crate::tensor::{DType, Tensor};

const FORMAT: &str = "graphwright calibration";
const VERSION: u32 = 1;

/// A histogram and a range for each float32 tensor of one model. It serves every [`RangeMethod`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    identity: Identity,
    runs: u32,
    tensors: BTreeMap<String, Histogram>,
    /// A cache may lack these, and then tells only magnitudes.
    #[serde(default)]
    extents: BTreeMap<String, Extent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Calibration {
    pub(super) fn empty(identity: Identity) -> Calibration {
        let header = Header { format: FORMAT.into(), version: VERSION };
        Calibration { header, identity, runs: 0, tensors: BTreeMap::new(), extents: BTreeMap::new() }
    }

    /// How many runs have been observed.
    pub fn runs(&self) -> usize {
        self.runs as usize
    }

    /// Counts one run of the quantizer's probe.
    pub fn observe(&mut self, inputs: &IndexMap<String, Tensor>, outputs: &IndexMap<String, Tensor>) -> Result<()> {
        let computed = outputs.iter().filter(|(name, _)| !inputs.contains_key(*name));
        for (name, tensor) in inputs.iter().chain(computed).filter(|(_, tensor)| tensor.dtype() == DType::F32) {
            let values = tensor.values()?;
            let extent = Extent::of(&values, tensor.shape());
            if let Some(known) = self.extents.get_mut(name) {
                known.merge(&extent);
            } else if !self.tensors.contains_key(name) {
                self.extents.insert(name.clone(), extent);
            }
            self.tensors.entry(name.clone()).or_default().add(&values);
        }
        self.runs = self.runs.saturating_add(1);
        Ok(())
    }

    /// The largest magnitude that a tensor's int8 form is to represent, unless it was only ever zero.
    pub fn range(&self, tensor: &str, method: RangeMethod) -> Option<f32> {
        self.tensors.get(tensor)?.range(method)
    }

    /// What the runs have told of a tensor.
    pub(super) fn of(&self, tensor: &str) -> Option<(&Histogram, Option<&Extent>)> {
        Some((self.tensors.get(tensor)?, self.extents.get(tensor)))
    }

    /// What still holds for the same model, however it is optimized now.
    pub(super) fn carried_to(&self, current: &Identity) -> Result<Calibration> {
        self.identity.check_model(current)?;
        let mut carried = Calibration { identity: current.clone(), ..self.clone() };
        carried.tensors.retain(|name, _| self.identity.agrees_on(current, name));
        carried.extents.retain(|name, _| carried.tensors.contains_key(name));
        Ok(carried)
    }

    pub(super) fn read(path: &Path) -> Result<Calibration> {
        let content = files::read(path)?;
        let text = files::as_text(&content).context(|| "not a calibration cache")?;
        let header = serde_json::from_str::<Header>(text).map_err(|why| invalid!("not a calibration cache: {why}"))?;
        ensure!(header.format == FORMAT, "not a calibration cache");
        if header.version != VERSION {
            return Err(unsupported!("the cache has version {}, and only {VERSION} can be read", header.version));
        }
        let read: Calibration = serde_json::from_str(text).map_err(|why| invalid!("the cache is damaged: {why}"))?;
        for (name, histogram) in &read.tensors {
            let is_sound = histogram.is_sound() && read.extents.get(name).is_none_or(Extent::is_sound);
            ensure!(is_sound, "the cache is damaged at the tensor `{name}`");
        }
        Ok(read)
    }

    /// Writes a cache for [`Quantizer::load_calibration`](super::Quantizer::load_calibration).
    pub fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string(self).map_err(|why| invalid!("the cache cannot be written: {why}"))?;
        files::write(path, (text + "\n").as_bytes())
    }

    /// The names in a table that TensorRT reads, but ONNX Runtime would cut at their colon.
    pub(crate) fn names_with_colons(&self) -> impl Iterator<Item = &String> {
        self.tensors.keys().filter(|name| name.contains(':'))
    }

    /// Writes each tensor's scale in the text format of TensorRT's calibration cache.
    ///
    /// `tensorrt_version` goes into the first line, as TensorRT numbers itself: 8600 for 8.6.0.
    pub fn save_tensorrt_table(&self, path: &Path, method: RangeMethod, tensorrt_version: u32) -> Result<()> {
        let mut table = format!("TRT-{tensorrt_version}-EntropyCalibration2\n");
        for (name, histogram) in &self.tensors {
            ensure!(!name.contains(['\n', '\r']), "the tensor {name:?} has a name that a table cannot hold");
            if let Some(range) = histogram.range(method) {
                table += &format!("{name}: {:08x}\n", Grid::over([-range, range], true).scale.to_bits());
            }
        }
        files::write(path, table.as_bytes())
    }
}
