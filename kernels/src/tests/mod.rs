//! Every kernel against a naive loop in `f64`, on every instruction set of this CPU and on the stand-ins.
//!
//! `scripts/miri` runs the modules named `small`, whose operands are tiny but end in partial vectors and tiles.

mod activation;
mod attention;
mod blockwise;
mod buffer;
mod conv;
mod fourier;
mod gemm;
mod group_norm;
mod integer;
mod normalize;
mod pooling;
mod scalars;
mod strided;
mod threads;

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::{Isa, ThreadPool, Workspace};

/// Seeded values between -1 and 1.
fn random(len: usize, seed: u64) -> Vec<f32> {
    let mut generator = Pcg32::seed_from_u64(seed);
    (0..len).map(|_| generator.random_range(-1.0..1.0)).collect()
}

/// Seeded bytes.
fn bytes(len: usize, seed: u64) -> Vec<u8> {
    Pcg32::seed_from_u64(seed).random_iter().take(len).collect()
}

/// One for each instruction set, and one with three threads.
fn workspaces() -> impl Iterator<Item = Workspace> {
    Isa::available()
        .map(|isa| Workspace::new().with_isa(isa))
        .chain([Workspace::new().with_pool(Arc::new(ThreadPool::new(3)))])
}

/// Whether a result is within `tolerance`, or is the same infinity, or NaN where it should be.
fn is_close(got: f32, want: f64, tolerance: f64) -> bool {
    match want as f32 {
        rounded if rounded.is_nan() => got.is_nan(),
        rounded if rounded.is_infinite() => got == rounded,
        _ => (f64::from(got) - want).abs() <= tolerance,
    }
}

#[test]
fn instruction_sets_are_found_by_name() {
    assert!(Isa::available().all(|isa| Isa::named(&isa.name().to_uppercase()) == Some(isa)));
    assert!(Isa::named("portable").is_some() && Isa::named("portable16").is_some());
    assert_eq!(Isa::named("neon").is_some(), cfg!(target_arch = "aarch64"));
    assert_eq!(Isa::named("mmx"), None);
}
