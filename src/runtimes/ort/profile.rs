//! The time of each node, from ONNX Runtime's profiler.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use super::protocol::{self, Load, Packet, Ran, Request};
use super::{OrtSession, refused, scratch_folder};
use crate::error::{Context, Result};
use crate::ir::Model;
use crate::runtimes::{Engine, Tensors, memory, with_unicode_names};

/// The name and the time of each node that ran. A node in a loop has an entry for each iteration.
pub(crate) type ProfiledRun = Vec<(String, Duration)>;

#[derive(Deserialize)]
struct Event {
    name: String,
    #[serde(rename = "dur")]
    microseconds: u64,
}

/// Runs a model on the CPU as it is written.
pub(crate) fn profile_runs(
    model: &Model,
    inputs: &Tensors,
    threads: usize,
    runs: NonZeroUsize,
) -> Result<Vec<ProfiledRun>> {
    let (model, folder) = (with_unicode_names(Engine::Ort.settle_block_size(model)?), scratch_folder()?);
    memory::check_largest_tensor(&model)?;
    let profile = Some(folder.path().join("profile").into());
    let load = Load { threads: Some(threads), level: crate::passes::Level::Disable, profile, ..Load::default() };
    let mut session = OrtSession::open(&model, load, None)?;
    let (inputs, blobs) = protocol::pack(inputs);
    let ran = session.worker()?.ask::<Ran>(Packet::new(Request::Run { inputs, times: runs }, blobs))?.head;
    let text =
        std::fs::read(folder.path().join(ran.profile.unwrap_or_default())).context(|| "ONNX Runtime's profile")?;
    let events: Vec<Event> = serde_json::from_str(&String::from_utf8_lossy(&text)).map_err(refused)?;

    // The event of a whole run follows those of its nodes.
    let whole_runs = events.split_inclusive(|event| event.name == "model_run");
    let time = |event: &Event| {
        Some((event.name.strip_suffix("_kernel_time")?.to_owned(), Duration::from_micros(event.microseconds)))
    };
    Ok(whole_runs.map(|run| run.iter().filter_map(time).collect()).collect())
}
