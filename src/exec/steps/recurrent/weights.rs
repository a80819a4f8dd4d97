//! The weights of one direction of a recurrent operator, and multiplying by them.

use std::ops::Range;
use std::sync::Arc;

use crate::exec::step::Io;
use crate::exec::steps::integer::{Quantized, packed_levels};
use crate::exec::steps::product::{matrix, packed};
use crate::exec::steps::*;
use crate::exec::weights::Prepared;
use graphwright_kernels::{
    Bias, Gemm, IntegerGemm, Left, Matrix, PackedLevels, PackedMatrix, Quantization, Rescaling, Results, RightOperand,
};

/// The right factor of a product, with a column for each unit of each gate.
pub(super) struct Factor {
    shape: [usize; 2],
    form: Form,
}

enum Form {
    Packed(Arc<Prepared<PackedMatrix>>),
    Plain(Source),
    /// With its scales. The left factor is quantized on the way.
    Levels(Arc<Prepared<PackedLevels>>, Source),
}

impl Factor {
    /// Some columns of one direction, of the input at a position that has so many directions, rows and columns.
    pub fn of<'a>(
        task: Task<'a>,
        lowering: &mut Lowering<'a>,
        step: &mut Step,
        (position, sizes @ [count, depth, columns]): (usize, [usize; 3]),
        (direction, part): (usize, Range<usize>),
        is_quantized: bool,
    ) -> Option<Factor> {
        let all = lowering.operand(task.input(position).filter(|weights| weights.rank() == 3)?);
        let all = if is_quantized { all } else { all.permuted(&[0, 2, 1]) };
        require!(
            *all.shape == sizes
                && if is_quantized { matches!(all.dtype, DType::U8 | DType::I8) } else { all.dtype == DType::F32 }
        );
        let shape = [depth, part.len()];
        let own = all.sliced(0, direction, 1, 1).sliced(2, part.start, part.len(), 1).reshaped(&shape)?;
        let form = if is_quantized {
            let mut parameter = |position: usize, dtype: DType| {
                let value = task
                    .input(position)
                    .filter(|value| value.dtype() == dtype && [count, count * columns].contains(&value.len()))?;
                Some(lowering.dense(value).reshaped(&[count, value.len() / count])?.sliced(0, direction, 1, 1))
            };
            let (scales, zeros) = (parameter(6 + 2 * position, DType::F32)?, parameter(7 + 2 * position, own.dtype)?);
            Form::Levels(
                packed_levels(lowering, &Quantized { levels: own, scales: None, zeros: Some(zeros) })?,
                step.read(&scales),
            )
        } else {
            packed(lowering, &own).map_or_else(|| Form::Plain(step.read(&own)), Form::Packed)
        };
        if !matches!(form, Form::Plain(_)) {
            step.holds(all.dtype, &shape);
        }
        Some(Factor { shape, form })
    }

    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    /// Writes `a` times the factor, plus a bias unless that is empty. The rows of `y` are `stride` apart.
    pub fn multiply(&self, a: &[f32], bias: &[f32], (y, stride): (&mut [f32], usize), io: &mut Io) {
        let b = match &self.form {
            Form::Packed(packed) => RightOperand::Packed(packed),
            Form::Plain(source) => matrix(io.read(source), source, 0).into(),
            Form::Levels(packed, scales) => {
                let quantization = Quantization::covering(a, io.workspace.isa());
                let rescaling = Rescaling {
                    scale: quantization.scale,
                    column_scales: io.read_all(scales),
                    bias,
                    ..Rescaling::NONE
                };
                return IntegerGemm { a: Left::Floats(a), quantization, b: packed.borrowed(), rescaling }
                    .run(Results::Floats(y), io.workspace);
            }
        };
        let (a, bias) = (
            Matrix::new(a, a.len() / self.shape[0], self.shape[0]),
            (!bias.is_empty()).then_some(Bias::PerColumn(bias)),
        );
        Gemm::new(a, b).bias(bias).run_strided(y, stride, io.workspace);
    }
}
