//! The coefficient of a monomial: a number for each position, since weights vary from channel to channel.

use crate::prove::elements::{Grid, Index};
use crate::prove::precision::{least_positive, relative_error};
use crate::tensor::DType;

/// A real number, as a double and a bound on how far that is off. The bound keeps our own rounding out of the proof.
#[derive(Clone, Copy)]
pub(super) struct Real {
    pub value: f64,
    error: f64,
}

impl From<f64> for Real {
    fn from(value: f64) -> Real {
        Real { value, error: 0.0 }
    }
}

impl Real {
    pub fn plus(self, other: Real) -> Real {
        // Knuth's two-sum gives what the addition lost.
        let value = self.value + other.value;
        let added = value - self.value;
        let lost = (self.value - (value - added)) + (other.value - added);
        Real { value, error: self.error + other.error + lost.abs() }
    }

    pub fn times(self, other: Real) -> Real {
        let value = self.value * other.value;
        let carried = self.value.abs() * other.error + (other.value.abs() + other.error) * self.error;
        Real { value, error: carried + self.value.mul_add(other.value, -value).abs() }
    }

    /// NaN if the number may be 0.
    pub fn reciprocal(self) -> Real {
        let (value, least) = (self.value.recip(), self.value.abs() - self.error);
        let lost = value.mul_add(self.value, -1.0).abs();
        if least > 0.0 { Real { value, error: (self.error / least + lost) * value.abs() } } else { f64::NAN.into() }
    }

    pub fn root(self) -> Real {
        let value = self.value.sqrt();
        let carried = if self.error == 0.0 { 0.0 } else { self.error / value };
        Real { value, error: carried + value * f64::EPSILON }
    }

    pub fn is_zero(self) -> bool {
        self.value == 0.0 && self.error == 0.0
    }
}

#[derive(Clone)]
pub(super) struct Coefficient {
    pub grid: Grid,
    /// One for each point of the grid.
    numbers: Vec<Real>,
}

impl From<Real> for Coefficient {
    fn from(number: Real) -> Coefficient {
        Coefficient { grid: Grid::default(), numbers: vec![number] }
    }
}

impl Coefficient {
    /// The elements of a constant at an offset, if all are finite.
    pub fn read(elements: &[f64], offset: &Index, grid: Grid) -> Option<Coefficient> {
        let read = grid
            .walk(offset)?
            .map(|at| elements.get(at).filter(|number| number.is_finite()).map(|&number| number.into()));
        Some(Coefficient { numbers: read.collect::<Option<_>>()?, grid })
    }

    /// The number, if there is only one.
    pub fn scalar(&self) -> Option<Real> {
        self.numbers.first().copied().filter(|_| self.grid == Grid::default())
    }

    pub fn is_zero(&self) -> bool {
        self.numbers.iter().all(|number| number.is_zero())
    }

    /// `None` if a result is not finite.
    pub fn map(&self, function: fn(Real) -> Real) -> Option<Coefficient> {
        let numbers: Vec<Real> = self.numbers.iter().map(|&number| function(number)).collect();
        numbers.iter().all(|number| number.value.is_finite()).then(|| Coefficient { grid: self.grid.clone(), numbers })
    }

    /// Combines the numbers at each point of both grids, and takes those points off a budget.
    pub fn combine(
        &self,
        other: &Coefficient,
        function: fn(Real, Real) -> Real,
        budget: &mut usize,
    ) -> Option<Coefficient> {
        let grid = self.grid.union(&other.grid)?;
        *budget = budget.checked_sub(grid.points())?;
        let numbers = self.beside(other, &grid)?.map(|(a, b)| function(a, b)).collect();
        Some(Coefficient { grid, numbers })
    }

    /// Whether two coefficients are within the rounding error of a type at every point.
    pub fn agrees_with(&self, other: &Coefficient, dtype: DType) -> bool {
        let Some(grid) = self.grid.union(&other.grid) else { return false };
        // A folded weight may underflow. A lone number that does, such as an epsilon, is another function.
        let (relative, absolute) = (relative_error(dtype), if grid.points() > 1 { least_positive(dtype) } else { 0.0 });
        let agree = |(a, b): (Real, Real)| {
            let distance = (a.value - b.value).abs() + a.error + b.error;
            distance.is_finite() && distance <= relative * a.value.abs().max(b.value.abs()) + absolute
        };
        self.beside(other, &grid).is_some_and(|mut pairs| pairs.all(agree))
    }

    fn beside(&self, other: &Coefficient, grid: &Grid) -> Option<impl Iterator<Item = (Real, Real)>> {
        let offsets = grid.walk(&self.grid.numbering())?.zip(grid.walk(&other.grid.numbering())?);
        Some(offsets.map(|(i, j)| (self.numbers[i], other.numbers[j])))
    }
}
