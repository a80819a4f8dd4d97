//! Naming the folder of a TensorRT engine after everything that went into it.
//!
//! ONNX Runtime's own file names ignore the weights, so it would run an old engine for a retrained model.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Settings;
use crate::ir::Model;

/// Rises when the key is made from other parts.
const VERSION: u32 = 1;

/// What an engine depends on beyond the model and the settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Host {
    /// The GPUs, their driver, and what decides their numbering.
    pub(super) devices: String,
    /// ONNX Runtime's build, and the versions of the libraries that are loaded.
    pub(super) runtime: String,
}

impl Host {
    /// Describes this machine. TensorRT must be loaded already for its version to show.
    pub(crate) fn detect(ort_build: &str) -> Host {
        let mut query = Command::new("nvidia-smi");
        query.args(["--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]).stdin(Stdio::null());
        let gpus = query.output().map(|output| output.stdout).unwrap_or_default();
        let numbering = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"].map(std::env::var_os);
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        Host {
            devices: format!("{} {numbering:?}", String::from_utf8_lossy(&gpus)),
            runtime: format!("{ort_build} {:?}", runtime_libraries(&maps)),
        }
    }
}

/// The file names, which end in their versions, of ONNX Runtime and TensorRT in a Linux process's memory map.
pub(super) fn runtime_libraries(maps: &str) -> BTreeSet<&str> {
    let names = maps.lines().filter_map(|line| Some(line.rsplit_once('/')?.1));
    names.filter(|name| name.starts_with("libnvinfer.so") || name.starts_with("libonnxruntime.so")).collect()
}

/// The folder's name. `settings` hold the device's number, the precision and the profile.
pub(super) fn key(model: &Model, settings: &Settings, table: &[u8], host: &Host) -> String {
    let (content, settings) = (crate::onnx::fingerprint(model), format!("{settings:?}"));
    let mut hash = Sha256::new();
    for part in [content.as_bytes(), settings.as_bytes(), table, host.devices.as_bytes(), host.runtime.as_bytes()] {
        hash.update(Sha256::digest(part));
    }
    format!("v{VERSION}-{:.32}", format!("{:x}", hash.finalize()))
}
