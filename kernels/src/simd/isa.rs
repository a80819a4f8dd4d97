//! Detects the instruction sets of this CPU, and runs generic code on one of them.

use std::fmt;
use std::io::Write;
use std::sync::OnceLock;

use super::portable::Portable;
use super::{Kernel, Vector};

/// An instruction set that this CPU can execute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
    /// AVX-512's lanes and tile shapes in plain Rust, to test them on any CPU.
    #[cfg(test)]
    Portable16,
}

impl Isa {
    /// The environment variable that overrides the choice of [`Isa::detect`].
    pub const VARIABLE: &str = "GRAPHWRIGHT_ISA";

    /// Every instruction set that works here, fastest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, super::avx512::is_available()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, super::avx2::is_available()),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Kind::Portable, true),
            #[cfg(test)]
            (Kind::Portable16, true),
        ];
        kinds.into_iter().filter_map(|(kind, available)| available.then_some(Isa(kind)))
    }

    /// The instruction set of that name, if it works here.
    pub fn named(name: &str) -> Option<Isa> {
        Isa::available().find(|isa| isa.name().eq_ignore_ascii_case(name))
    }

    /// The one that [`Isa::VARIABLE`] names, else the fastest. An unusable name is warned about once.
    pub fn detect() -> Isa {
        static CHOICE: OnceLock<Isa> = OnceLock::new();
        *CHOICE.get_or_init(|| {
            let fastest = Isa::available().next().unwrap_or(Isa(Kind::Portable));
            let Some(name) = std::env::var_os(Isa::VARIABLE).filter(|name| !name.is_empty()) else { return fastest };
            name.to_str().and_then(Isa::named).unwrap_or_else(|| {
                let choices = Isa::available().map(Isa::name).collect::<Vec<_>>().join(", ");
                let warning = format!("{} is {name:?}, but this CPU offers {choices}; using {fastest}", Isa::VARIABLE);
                // `eprintln!` would panic on a closed pipe.
                let _ = writeln!(std::io::stderr(), "warning: {warning}");
                fastest
            })
        })
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "neon",
            Kind::Portable => "portable",
            #[cfg(test)]
            Kind::Portable16 => "portable16",
        }
    }

    /// Runs a kernel on this instruction set's vectors.
    pub(crate) fn dispatch<K: Kernel>(self, kernel: K) -> K::Output {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => run::<super::avx512::Avx512, K>(kernel),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => run::<super::avx2::Avx2, K>(kernel),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => run::<super::neon::Neon, K>(kernel),
            Kind::Portable => run::<Portable<4>, K>(kernel),
            #[cfg(test)]
            Kind::Portable16 => run::<Portable<16>, K>(kernel),
        }
    }
}

fn run<V: Vector, K: Kernel>(kernel: K) -> K::Output {
    V::outlined(
        #[inline(always)]
        || kernel.run::<V>(),
    )
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
