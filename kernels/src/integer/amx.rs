//! Intel's matrix extensions, which multiply 16 rows by 16 columns, 64 deep, in one instruction.
//!
//! A tile of the right operand has four steps of the depth in each lane, just as a packed panel does.

use std::arch::asm;
use std::marker::PhantomData;
use std::sync::OnceLock;

use crate::simd::prefetch;

/// The rows and the columns of a tile of sums.
const SIDE: usize = 16;
/// The bytes in a row of any tile.
const DEPTH: usize = 64;

/// Whether the CPU has them, and the system lets this process use them.
pub(crate) fn is_available() -> bool {
    const TILES_AND_INT8: u32 = 0b11 << 24;
    const REQUEST_PERMISSION: i32 = 0x1023;
    const TILE_DATA: i32 = 18;
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        is_x86_feature_detected!("avx512vnni")
            && std::arch::x86_64::__cpuid_count(7, 0).edx & TILES_AND_INT8 == TILES_AND_INT8
            // SAFETY: the request only lets Linux save the tiles with a thread's other registers.
            && unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) } == 0
    })
}

/// This thread's eight tiles, all of full size, until it is dropped. The compiler itself never touches them.
pub(super) struct Tiles(PhantomData<*const ()>);

impl Tiles {
    pub fn configure() -> Option<Tiles> {
        let mut configuration = [0u8; 64];
        configuration[0] = 1;
        for tile in 0..8 {
            (configuration[16 + 2 * tile], configuration[48 + tile]) = (DEPTH as u8, SIDE as u8);
        }
        is_available().then(|| {
            // SAFETY: the instruction exists, and reads these 64 bytes.
            unsafe { asm!("ldtilecfg [{}]", in(reg) configuration.as_ptr(), options(nostack, readonly)) };
            Tiles(PhantomData)
        })
    }

    /// Multiplies up to 32 rows by a panel that is `width` lanes wide, and meanwhile fetches `upcoming`.
    /// All operands must reach to the end of whole tiles. The rows of `sums` are 64 apart.
    pub fn multiply(
        &self,
        (a, stride, rows): (&[u8], usize, usize),
        (panel, width): (&[i32], usize),
        sums: &mut [i32],
        upcoming: *const [i32],
    ) {
        let (steps, is_tall) = (panel.len() / (SIDE * width), rows > SIDE);
        let height = if is_tall { 2 * SIDE } else { SIDE };
        assert!(
            a.len() >= (height - 1) * stride + steps * DEPTH
                && sums.len() >= height * 64
                && width <= 64
                && width.is_multiple_of(SIDE)
        );
        let (lines, mut next) =
            (upcoming.len().div_ceil(SIDE * steps * width.div_ceil(2 * SIDE)), upcoming.cast::<f32>());
        macro_rules! memory {
            ($instruction:literal, $start:expr, $stride:expr) => {
                asm!($instruction, in(reg) $start, in(reg) $stride, options(nostack))
            };
        }
        // Tiles 0 to 3 hold the sums, 4 and 5 the rows, and 6 and 7 the columns.
        for column in (0..width).step_by(2 * SIDE) {
            let (is_wide, sums) = (column + SIDE < width, sums[column..].as_mut_ptr());
            // SAFETY: the tiles are configured, and each lies within its operand, as was asserted.
            unsafe {
                asm!("tilezero tmm0", "tilezero tmm1", "tilezero tmm2", "tilezero tmm3", options(nostack));
                for step in 0..steps {
                    let (a, b) = (a.as_ptr().add(step * DEPTH), panel.as_ptr().add(step * SIDE * width + column));
                    memory!("tileloadd tmm4, [{} + {}]", a, stride);
                    memory!("tileloadd tmm6, [{} + {}]", b, 4 * width);
                    asm!("tdpbusd tmm0, tmm4, tmm6", options(nostack));
                    if is_wide {
                        memory!("tileloadd tmm7, [{} + {}]", b.add(SIDE), 4 * width);
                        asm!("tdpbusd tmm1, tmm4, tmm7", options(nostack));
                    }
                    if is_tall {
                        memory!("tileloadd tmm5, [{} + {}]", a.add(SIDE * stride), stride);
                        asm!("tdpbusd tmm2, tmm5, tmm6", options(nostack));
                        if is_wide {
                            asm!("tdpbusd tmm3, tmm5, tmm7", options(nostack));
                        }
                    }
                    for _ in 0..lines {
                        prefetch(next);
                        next = next.wrapping_add(SIDE);
                    }
                }
                memory!("tilestored [{} + {}], tmm0", sums, 256usize);
                if is_wide {
                    memory!("tilestored [{} + {}], tmm1", sums.add(SIDE), 256usize);
                }
                if is_tall {
                    memory!("tilestored [{} + {}], tmm2", sums.add(SIDE * 64), 256usize);
                    if is_wide {
                        memory!("tilestored [{} + {}], tmm3", sums.add(SIDE * 64 + SIDE), 256usize);
                    }
                }
            }
        }
    }
}

impl Drop for Tiles {
    /// Tiles in use would have to be saved at every switch of threads.
    fn drop(&mut self) {
        // SAFETY: the instruction exists, and touches no memory.
        unsafe { asm!("tilerelease", options(nostack)) };
    }
}
