//! Detects the instruction sets of this CPU, and runs generic code on one of them.

use std::fmt;
use std::io::Write;
use std::sync::OnceLock;

use super::integers::portable::PortableIntegers;
use super::portable::Portable;
use super::{IntegerKernel, Integers, Kernel, Vector, integers};

/// An instruction set that this CPU can execute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// AVX-512, with matrix instructions for 8-bit products.
    #[cfg(target_arch = "x86_64")]
    Amx,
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

    pub(crate) const PORTABLE: Isa = Isa(Kind::Portable);

    /// Every instruction set that works here, fastest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            (Kind::Amx, super::avx512::is_available() && crate::integer::amx::is_available()),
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
            let fastest = Isa::available().next().unwrap_or(Isa::PORTABLE);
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

    /// `amx`, `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Amx => "amx",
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

    pub(crate) fn has_matrix_instructions(self) -> bool {
        self.name() == "amx"
    }

    /// Runs a kernel on this instruction set's vectors.
    pub(crate) fn dispatch<K: Kernel>(self, kernel: K) -> K::Output {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Amx | Kind::Avx512 => run::<super::avx512::Avx512, K>(kernel),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => run::<super::avx2::Avx2, K>(kernel),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => run::<super::neon::Neon, K>(kernel),
            Kind::Portable => run::<Portable<4>, K>(kernel),
            #[cfg(test)]
            Kind::Portable16 => run::<Portable<16>, K>(kernel),
        }
    }

    /// Runs a kernel on the best vectors of integers that go with this instruction set on this CPU.
    pub(crate) fn dispatch_integers<K: IntegerKernel>(self, kernel: K) -> K::Output {
        fn run<I: Integers, K: IntegerKernel>(kernel: K) -> K::Output {
            I::outlined(
                #[inline(always)]
                || kernel.run::<I>(),
            )
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Amx | Kind::Avx512 if integers::vnni::is_available() => run::<integers::vnni::Vnni, K>(kernel),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 | Kind::Avx2 if super::avx2::is_available() => run::<integers::avx2::Avx2Integers, K>(kernel),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon if integers::neon::is_available() => run::<integers::neon::NeonDot, K>(kernel),
            #[cfg(test)]
            Kind::Portable16 => run::<PortableIntegers<16, 128>, K>(kernel),
            _ => run::<PortableIntegers<4, 0>, K>(kernel),
        }
    }

    /// Compiles the plain loops of an `#[inline(always)]` closure for this instruction set, and runs them.
    pub(crate) fn vectorized<R>(self, body: impl FnOnce() -> R) -> R {
        struct Loops<F>(F);
        impl<R, F: FnOnce() -> R> Kernel for Loops<F> {
            type Output = R;

            #[inline(always)]
            fn run<V: Vector>(self) -> R {
                self.0()
            }
        }
        self.dispatch(Loops(body))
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

/// Writes the table's entry for each index.
pub fn look_up(table: &[u8; 256], indices: &[u8], entries: &mut [u8], isa: Isa) {
    let done = match isa.0 {
        #[cfg(target_arch = "x86_64")]
        Kind::Amx | Kind::Avx512 => integers::vnni::look_up(table, indices, entries),
        _ => 0,
    };
    for (entry, &index) in entries[done..].iter_mut().zip(&indices[done..]) {
        *entry = table[usize::from(index)];
    }
}
