//! Properties that an operator has or lacks.

use crate::ops::Op;

/// Something that holds for every call of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trait {
    // How far runtimes agree on its floats. With none of these four, the last bits depend on the runtime's library.
    /// It copies, selects or converts elements, so every runtime gives the same bits.
    Exact,
    /// It rounds once, as IEEE 754 prescribes.
    RoundsOnce,
    /// With whole operands and a whole result of ordinary size, it has nothing to round.
    ExactOnWholeNumbers,
    /// It sums products, in an order that depends on the runtime, the CPU and the number of threads.
    Noisy,

    // Algebra.
    /// Applying it twice is the same as applying it once.
    Idempotent,
    /// Applying it twice gives the operand back.
    SelfInverse,
    /// Apart from a bias, its result is linear in each of its first two operands.
    Bilinear,
    /// It accepts every operand of the type and rank that inference has seen.
    NeverFails,

    // Where its result jumps.
    /// It is a step function of its operands, with steps at whole numbers or halves.
    Steps,
    /// It compares its operands' elements, with each other or with a threshold.
    Compares,
    /// Its domain ends, and beyond that edge the result is NaN or infinite.
    HasEdge,
    /// Its result changes without bound as its first operand nears 0.
    SteepAtZero,

    // How large its results are.
    /// Finite operands of ordinary size give finite results.
    StaysFinite,
    /// Its results are of ordinary size however large its first operand is.
    StaysSmall,
    /// Operands of ordinary size may give results far beyond the range of float16.
    Grows,
    /// No result is negative, or -0.
    Unsigned,

    // What kind of operator it is.
    /// It changes the element type, and keeps each value as far as that type allows.
    Converts,
    /// Each element of its result is the same element of one of its operands.
    Selects,
    /// Beside the elements that it [moves](crate::ops::Role::Moved), its result holds a filler.
    Fills,
    /// It reads no more of its first operand than it returns, however large a table that is.
    Picks,
    /// It condenses whole axes into one number.
    Reduces,
    /// It divides by a statistic of its operand.
    Normalizes,
    /// It slides filters over its first operand.
    Convolves,
    /// It is a trained layer whose gates keep its results small, however large a mask or an input is.
    Gated,
    /// It computes an image of another size from scales.
    Resamples,
    /// It rounds floats to a quantized type.
    Quantizes,
    /// It turns quantized numbers back into floats.
    Dequantizes,

    // Where it runs.
    /// In float16 it does what it does in float32, at the opsets that allow that type.
    BearsFloat16,
    /// One of TensorRT, Core ML, WebGPU, WebNN, OpenCV, OpenVINO and tract lacks it, but runs it spelled out.
    Uncommon,
}

/// A set of [`Trait`]s.
#[derive(Clone, Copy, Debug)]
pub(in crate::ops) struct Traits(u64);

impl Traits {
    pub const NONE: Traits = Traits(0);

    const fn of(traits: &[Trait]) -> Traits {
        match traits {
            [] => Traits::NONE,
            [first, rest @ ..] => Traits(1 << *first as u32 | Traits::of(rest).0),
        }
    }
}

impl Op {
    /// Adds traits to those that the entry has.
    pub(in crate::ops) const fn traits(self, added: &[Trait]) -> Op {
        Op { traits: Traits(self.traits.0 | Traits::of(added).0), ..self }
    }

    /// Takes away traits that the entry has from the one that it was made of.
    pub(in crate::ops) const fn without(self, removed: &[Trait]) -> Op {
        Op { traits: Traits(self.traits.0 & !Traits::of(removed).0), ..self }
    }

    pub(crate) fn has(&self, wanted: Trait) -> bool {
        self.has_any(&[wanted])
    }

    pub(crate) fn has_any(&self, wanted: &[Trait]) -> bool {
        self.traits.0 & Traits::of(wanted).0 != 0
    }
}
