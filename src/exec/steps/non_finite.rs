//! The direct method, standing in for Winograd's where an operand holds NaN or an infinity.
//!
//! Winograd's transforms add and subtract neighbours, so one infinity would turn a whole tile into NaN.

use std::sync::OnceLock;

use crate::error::{Error, Result};
use crate::exec::lower::Settings;
use crate::tensor::Tensor;
use graphwright_kernels::{Convolution, Epilogue, Filters, Isa, Reduction, Workspace};

/// Few models ever need it, so it is planned and packed in the first run that does.
pub(super) struct NonFiniteFallback {
    weights: Tensor,
    settings: Settings,
    has_finite_weights: bool,
    direct: OnceLock<Option<(Convolution, Filters)>>,
}

impl NonFiniteFallback {
    pub fn new(weights: &Tensor, settings: Settings) -> Option<NonFiniteFallback> {
        let has_finite_weights = is_finite(&weights.values().ok()?, settings.isa);
        Some(NonFiniteFallback { weights: weights.clone(), settings, has_finite_weights, direct: OnceLock::new() })
    }

    pub fn is_needed(&self, x: &[f32]) -> bool {
        !self.has_finite_weights || !is_finite(x, self.settings.isa)
    }

    /// Computes what `conv` would.
    pub fn run(
        &self,
        conv: &Convolution,
        x: &[f32],
        epilogue: Epilogue,
        y: &mut [f32],
        workspace: &mut Workspace,
    ) -> Result<()> {
        let prepare = || {
            let direct = conv.without_winograd(self.settings.threads);
            direct.pack(&self.weights.values().ok()?).map(|filters| (direct, filters))
        };
        let out_of_memory = || Error::Limit(format!("{} bytes do not fit in memory", self.weights.byte_len()));
        let (direct, filters) = self.direct.get_or_init(prepare).as_ref().ok_or_else(out_of_memory)?;
        direct.run(x, filters, epilogue, y, workspace);
        Ok(())
    }
}

/// A sum is the fastest test. Numbers so large that it overflows would overflow in the transforms too.
fn is_finite(values: &[f32], isa: Isa) -> bool {
    let mut sum = [0.0];
    Reduction::Sum.apply(values, &mut sum, [values.len(), 1], isa);
    sum[0].is_finite()
}
