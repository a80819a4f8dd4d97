//! One kernel call of a stage: what it reads and writes, and how it gets at that while it runs.

use std::ops::Deref;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::layout::Layout;
use super::memory::{Blocks, Datum, byte_len};
use super::program::Slot;
use crate::error::Result;
use crate::tensor::{DType, Shape, Tensor};
use graphwright_kernels::Workspace;

/// A view of memory that will hold elements when the stage runs.
#[derive(Clone, Debug)]
pub(super) struct Operand {
    pub place: Place,
    pub dtype: DType,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    Constant(Tensor),
    /// A value from before the stage.
    Imported(Slot),
    /// Memory that a step of the stage writes: numbered apart during lowering, and by block afterwards.
    Temporary(usize),
}

impl Operand {
    pub fn constant(tensor: Tensor) -> Operand {
        Operand { dtype: tensor.dtype(), layout: Layout::dense(tensor.shape()), place: Place::Constant(tensor) }
    }

    /// The tensor, if the operand is all of a constant, in its own order.
    pub fn whole_constant(&self) -> Option<&Tensor> {
        let Place::Constant(tensor) = &self.place else { return None };
        (self.offset == 0 && self.is_dense() && self.len() == tensor.len()).then_some(tensor)
    }

    /// Another view of the same memory.
    pub fn view(&self, layout: Layout) -> Operand {
        Operand { place: self.place.clone(), dtype: self.dtype, layout }
    }

    /// As [`Layout::permuted`].
    pub fn permuted(&self, perm: &[usize]) -> Operand {
        self.view(self.layout.permuted(perm))
    }

    /// As [`Layout::sliced`].
    pub fn sliced(&self, axis: usize, start: usize, len: usize, step: usize) -> Operand {
        self.view(self.layout.sliced(axis, start, len, step))
    }

    /// As [`Layout::broadcast`].
    pub fn broadcast(&self, shape: &[usize]) -> Option<Operand> {
        Some(self.view(self.layout.broadcast(shape)?))
    }

    /// As [`Layout::reshaped`].
    pub fn reshaped(&self, shape: &[usize]) -> Option<Operand> {
        Some(self.view(self.layout.reshaped(shape)?))
    }

    /// The bytes in one element.
    pub fn element_size(&self) -> usize {
        self.dtype.size().unwrap_or(0)
    }
}

impl Deref for Operand {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.layout
    }
}

/// A step as data. Declare its operands, then hand it to `Lowering::emit` with the call of its kernel.
#[derive(Debug)]
pub(super) struct Step {
    pub kernel: &'static str,
    pub flops: u64,
    pub reads: Vec<Access>,
    pub writes: Vec<Access>,
    /// The weights that the kernel holds in an order of its own.
    pub packed: Vec<(DType, Shape)>,
}

/// An operand of a step.
#[derive(Debug)]
pub(super) struct Access {
    pub place: Place,
    pub dtype: DType,
    pub layout: Layout,
    pub first_byte: usize,
    /// The bytes from the first element to the end of the last.
    pub span: usize,
    /// Constants in a mapped file lie at any address, and are copied for a step that needs them aligned.
    pub needs_alignment: bool,
}

impl Access {
    fn of(operand: &Operand, needs_alignment: bool) -> Access {
        let (Operand { place, dtype, layout }, size) = (operand.clone(), operand.element_size());
        Access {
            first_byte: layout.offset * size,
            span: layout.span().saturating_mul(size),
            place,
            dtype,
            layout,
            needs_alignment,
        }
    }

    pub fn temporary(&self) -> Option<usize> {
        if let Place::Temporary(temporary) = self.place { Some(temporary) } else { None }
    }
}

/// A step's ticket for something that it reads.
#[derive(Clone, Debug)]
pub(super) struct Source {
    index: usize,
    pub dtype: DType,
    layout: Layout,
}

impl Deref for Source {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.layout
    }
}

/// A step's ticket for something that it writes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target(usize);

impl Step {
    /// `kernel` names it in profiles.
    pub fn new(kernel: &'static str) -> Step {
        Step { kernel, flops: 0, reads: Vec::new(), writes: Vec::new(), packed: Vec::new() }
    }

    /// Sets the floating-point operations of one run, counting a multiply-add as two.
    pub fn flops(self, flops: usize) -> Step {
        Step { flops: flops as u64, ..self }
    }

    pub fn read(&mut self, operand: &Operand) -> Source {
        self.add_read(operand, true)
    }

    /// For a step that reads the operand as bytes only.
    pub fn read_unaligned(&mut self, operand: &Operand) -> Source {
        self.add_read(operand, false)
    }

    /// As [`read`](Self::read), for an operand that may be absent.
    pub fn read_optional(&mut self, operand: &Option<Operand>) -> Option<Source> {
        operand.as_ref().map(|operand| self.read(operand))
    }

    fn add_read(&mut self, operand: &Operand, needs_alignment: bool) -> Source {
        self.reads.push(Access::of(operand, needs_alignment));
        Source { index: self.reads.len() - 1, dtype: operand.dtype, layout: operand.layout.clone() }
    }

    /// Declares that the step fills an operand from `Lowering::allocate`, whose old contents are arbitrary, or the new
    /// part of one from `Lowering::grow`.
    pub fn write(&mut self, operand: &Operand) -> Target {
        self.writes.push(Access::of(operand, true));
        Target(self.writes.len() - 1)
    }

    /// Declares weights that the kernel has packed.
    pub fn holds(&mut self, dtype: DType, shape: &[usize]) {
        self.packed.push((dtype, shape.into()));
    }
}

/// The code of a step.
pub(super) type Code = Box<dyn Fn(&mut Io) -> Result<()> + Send + Sync>;

/// The memory and threads of a running step.
pub(super) struct Io<'a> {
    pub workspace: &'a mut Workspace,
    pub(super) reads: &'a [Access],
    pub(super) imports: &'a [Option<Datum>],
    pub(super) blocks: &'a Blocks,
    pub(super) targets: SmallVec<[&'a mut [u8]; 8]>,
}

impl<'a> Io<'a> {
    /// The memory from a source's first element on; it may go on beyond the last. Any source can be read as `u8`.
    pub fn read<T: Pod>(&self, source: &Source) -> &'a [T] {
        let read = &self.reads[source.index];
        let bytes: &'a [u8] = match &read.place {
            Place::Constant(tensor) => tensor.bytes(),
            Place::Imported(slot) => self.import(*slot).bytes(),
            Place::Temporary(block) => self.blocks.get(*block).as_ref(),
        };
        if bytes.is_empty() { &[] } else { bytemuck::cast_slice(&bytes[read.first_byte..]) }
    }

    /// Exactly the elements of a source without gaps.
    pub fn read_all<T: Pod>(&self, source: &Source) -> &'a [T] {
        &self.read(source)[..byte_len(source.dtype, &source.shape) / size_of::<T>()]
    }

    /// As [`read_all`](Self::read_all), with no elements for a source that is absent.
    pub fn read_optional<T: Pod>(&self, source: &Option<Source>) -> &'a [T] {
        source.as_ref().map_or(&[], |source| self.read_all(source))
    }

    /// The elements of a dense source of `int64` or `int32`.
    pub fn read_indices(&self, source: &Source) -> impl Iterator<Item = i64> + Clone + use<'a> {
        let (wide, narrow): (&[i64], &[i32]) =
            if source.dtype == DType::I64 { (self.read_all(source), &[]) } else { (&[], self.read_all(source)) };
        wide.iter().copied().chain(narrow.iter().map(|&index| index.into()))
    }

    /// Exactly the elements of a target. Ask once.
    pub fn write<T: Pod>(&mut self, target: Target) -> &'a mut [T] {
        bytemuck::cast_slice_mut(std::mem::take(&mut self.targets[target.0]))
    }

    /// A dense source as a tensor that shares its memory. Drop it before the step ends.
    pub fn tensor(&self, source: &Source) -> Result<Tensor> {
        let read = &self.reads[source.index];
        let range = read.first_byte..read.first_byte + byte_len(source.dtype, &source.shape);
        let bytes = match &read.place {
            Place::Constant(tensor) => tensor.bytes().slice(range),
            Place::Imported(slot) => self.import(*slot).share(range),
            Place::Temporary(block) => self.blocks.get(*block).share(range),
        };
        Tensor::from_bytes(source.dtype, &source.shape, bytes)
    }

    fn import(&self, slot: Slot) -> &'a Datum {
        self.imports[slot].as_ref().expect("the stage's assumptions were checked")
    }
}
