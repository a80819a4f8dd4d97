//! Drawing seeded values that suit a role.

use std::ops::RangeInclusive;

use bytes::Bytes;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::roles::Role;
use super::sizes::open_axes;
use super::{Input, Sizes};
use crate::dim::{Dim, Symbol};
use crate::error::{Error, Result, unsupported};
use crate::tensor::{DType, Element, Tensor, element_count, with_element};

/// An axis of this size or more may run through space or time.
const LONG_AXIS: usize = 32;

/// One tensor to draw.
pub(super) struct Draw<'a> {
    pub(super) name: &'a str,
    pub(super) dtype: DType,
    pub(super) shape: &'a [usize],
    pub(super) seed: u64,
    /// Which trial this is for. A lone boolean alternates with it, so that both branches of an If run.
    pub(super) trial: usize,
}

/// What the values may depend on besides their role.
pub(super) struct Setting<'a> {
    pub(super) sizes: &'a Sizes,
    /// The length of the rows that a [`Role::Length`] describes, where the graph does not say.
    pub(super) row_length: usize,
    /// Whether the values are a weight's, which are kept smaller than an input's.
    pub(super) is_weight: bool,
    /// Keeps to zeros and ones, for a model that refused bolder integers.
    pub(super) cautious: bool,
    /// Pads rows by a good share of their length, and a lone row too.
    pub(super) pads_widely: bool,
}

impl<'a> Setting<'a> {
    /// Rows are as long as the first dynamic axis that is not a batch, or else the first second axis of an input.
    pub(super) fn of(inputs: &[Input], sizes: &'a Sizes, cautious: bool) -> Setting<'a> {
        let open = open_axes(inputs).into_iter().find(|(_, is_batch)| !is_batch).map(|(name, _)| sizes[name]);
        let row_length = open.or_else(|| inputs.iter().find_map(|input| Some(input.axes.get(1)?.size(sizes))));
        Setting { sizes, row_length: row_length.unwrap_or(1), is_weight: false, cautious, pads_widely: false }
    }

    /// The real positions of one of several rows: fewer than in the row before, and at least one.
    fn padded_length(&self, full: usize, row: usize, rows: usize) -> usize {
        let padding =
            if self.pads_widely { full.div_ceil(5) * if rows == 1 { 1 } else { row % 4 } } else { 2 * (row % 4) };
        full.saturating_sub(padding).max(full.min(1))
    }

    fn evaluate(&self, dim: &Dim) -> Option<i64> {
        dim.evaluate(&|symbol| match symbol {
            Symbol::Named(name) => self.sizes.get(&**name).map(|&size| size as i64),
            _ => None,
        })
    }
}

impl Draw<'_> {
    pub(super) fn for_role(&self, role: &Role, setting: &Setting<'_>) -> Result<Tensor> {
        let bold = |most: f64| if setting.cautious { 1.0 } else { most };
        let (row, is_float) = (self.shape.last().copied().unwrap_or(1), self.dtype.is_float());
        let count = self.count()?;
        match role {
            _ if self.dtype == DType::String => self.words(),
            // The first row is whole, and each later one is padded a little more.
            Role::Mask => self.tabulate(|at| f64::from(at % row < setting.padded_length(row, at / row, count / row))),
            _ if self.dtype == DType::Bool && count == 1 => self.tabulate(|_| f64::from(self.trial.is_multiple_of(2))),
            _ if self.dtype == DType::Bool => self.uniform(0.0..=1.0),
            Role::Index(limits) => {
                let limit = limits.iter().filter_map(|limit| setting.evaluate(limit)).min().unwrap_or(2);
                self.whole(0.0..=if setting.cautious { 0.0 } else { (limit - 1).max(0) as f64 })
            }
            Role::Length(full) => {
                let full = full.as_ref().and_then(|full| usize::try_from(setting.evaluate(full)?).ok());
                self.tabulate(|at| setting.padded_length(full.unwrap_or(setting.row_length), at, count) as f64)
            }
            Role::Target => self.tabulate(|at| if at == 0 { -1.0 } else { 1.0 }),
            Role::Axes => self.tabulate(|at| at as f64),
            Role::Count => self.whole(1.0..=bold(3.0)),
            Role::Positive if is_float => self.uniform(0.5..=1.5),
            Role::Positive => self.whole(1.0..=bold(5.0)),
            Role::Fraction => self.uniform(0.05..=0.95),
            Role::Free if is_float => self.uniform(if setting.is_weight { -1.0..=1.0 } else { -2.0..=2.0 }),
            // With all 8 bits, ONNX Runtime's integer products saturate on CPUs that lack VNNI.
            Role::Free if setting.is_weight && self.dtype == DType::I8 => self.whole(-64.0..=63.0),
            Role::Free if setting.cautious => self.whole(0.0..=1.0),
            Role::Free => match self.dtype.integer_range() {
                Some((least, most)) if self.dtype.size() == Some(1) => self.whole(least as f64..=most as f64),
                Some((least, _)) => self.whole(least.max(-4) as f64..=8.0),
                None => self.packed(),
            },
        }
    }

    /// Spreads values evenly over a range: whole ones, unless the type is a float.
    pub(super) fn uniform(&self, range: RangeInclusive<f64>) -> Result<Tensor> {
        if !self.dtype.is_float() {
            return self.whole(range);
        }
        let mut random = self.random();
        self.tabulate(|_| range.start() + (range.end() - range.start()) * random.random::<f64>())
    }

    /// Adds patches of two sizes to the noise along long axes, as pictures and sounds have. Pooling makes plain noise
    /// the same everywhere.
    pub(super) fn textured(&self, range: RangeInclusive<f64>) -> Result<Tensor> {
        if self.count()? == 0 || self.shape.iter().all(|&size| size < LONG_AXIS) {
            return self.uniform(range);
        }
        let mut random = self.random();
        let (coarse, fine) = (self.patches(LONG_AXIS / 2, &mut random), self.patches(3, &mut random));
        self.tabulate(|at| {
            // The sum is stretched a little, so that both ends of the range occur.
            let share = 0.5 * coarse[at] + 0.5 * fine[at] + 0.3 * random.random::<f64>() - 0.15;
            range.start() + (range.end() - range.start()) * share.clamp(0.0, 1.0)
        })
    }

    /// Rows that end in silence, which shows the floor under a logarithm.
    pub(super) fn fading(&self, range: RangeInclusive<f64>) -> Result<Tensor> {
        let (sound, row) = (self.textured(range)?.to_f64s()?, self.shape.last().copied().unwrap_or(1));
        self.tabulate(|at| if at % row < row / 2 { sound[at] } else { 0.0 })
    }

    /// Values from 0 to 1 that stay the same for `side` steps along each long axis.
    fn patches(&self, side: usize, random: &mut Pcg64) -> Vec<f64> {
        let (mut cells, mut count) = (vec![0], 1);
        for &size in self.shape {
            let step = if size < LONG_AXIS { 1 } else { side };
            let across = size.div_ceil(step);
            cells = cells.into_iter().flat_map(|cell| (0..size).map(move |at| cell * across + at / step)).collect();
            count *= across;
        }
        let values: Vec<f64> = (0..count).map(|_| random.random()).collect();
        cells.into_iter().map(|cell| values[cell]).collect()
    }

    /// Replaces every fifth element with one of these.
    pub(super) fn sprinkle(&self, drawn: &Tensor, landmarks: &[f64]) -> Result<Tensor> {
        let drawn = drawn.to_f64s()?;
        self.tabulate(|at| if at % 5 == 2 { landmarks[at / 5 % landmarks.len()] } else { drawn[at] })
    }

    /// Other values than a default's, near enough to be valid wherever those are.
    pub(super) fn beside(&self, default: &Tensor) -> Result<Tensor> {
        let (values, mut random) = (default.to_f64s()?, self.random());
        self.tabulate(|at| match values[at] {
            value if self.dtype == DType::Bool => 1.0 - value,
            value if !self.dtype.is_float() => value + if (0.0..=1.0).contains(&value) { 1.0 } else { -1.0 },
            0.0 => random.random_range(0.01..0.1),
            value => value * random.random_range(0.7..0.9),
        })
    }

    /// Takes one value for all elements, or one for each.
    pub(super) fn given(&self, values: &[f64]) -> Result<Tensor> {
        let count = self.count()?;
        if values.len() != 1 && values.len() != count {
            return Err(Error::Usage(format!("{} values are given for shape {:?}", values.len(), self.shape)));
        }
        self.tabulate(|at| values[at % values.len()])
    }

    fn whole(&self, range: RangeInclusive<f64>) -> Result<Tensor> {
        let mut random = self.random();
        self.tabulate(|_| (range.start() + (range.end() - range.start() + 1.0) * random.random::<f64>()).floor())
    }

    fn words(&self) -> Result<Tensor> {
        const WORDS: [&str; 5] = ["a", "b", "the", "Graph", "two words"];
        let mut random = self.random();
        let words = (0..self.count()?).map(|_| Bytes::from(WORDS[random.random_range(0..WORDS.len() as u32) as usize]));
        Tensor::from_strings(self.shape, words.collect())
    }

    /// Every bit pattern of a 2-bit or 4-bit integer is a valid value.
    fn packed(&self) -> Result<Tensor> {
        let length = self.dtype.byte_len(self.count()?);
        let length = length.filter(|_| matches!(self.dtype, DType::I4 | DType::U4 | DType::I2 | DType::U2));
        let length = length.ok_or_else(|| unsupported!("values of {} cannot be generated", self.dtype))?;
        let mut random = self.random();
        Tensor::from_bytes(self.dtype, self.shape, (0..length).map(|_| random.random::<u8>()).collect())
    }

    fn tabulate(&self, value_at: impl FnMut(usize) -> f64) -> Result<Tensor> {
        let values = (0..self.count()?).map(value_at);
        with_element!(self.dtype, T => Tensor::new(self.shape, values.map(T::from_f64).collect()),
            _ => Err(unsupported!("values of {} cannot be generated", self.dtype)))
    }

    fn count(&self) -> Result<usize> {
        element_count(self.shape)
    }

    /// Each name has its own stream, so adding a tensor to a model leaves the others' values alone.
    fn random(&self) -> Pcg64 {
        let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let bytes = self.name.bytes().chain(self.seed.to_le_bytes()).chain((self.trial as u64).to_le_bytes());
        Pcg64::seed_from_u64(bytes.fold(0xcbf2_9ce4_8422_2325, fnv))
    }
}
