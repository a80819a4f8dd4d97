//! Element-wise tasks as the terms of a formula.

use smallvec::smallvec;

use crate::exec::steps::integer::{divides_in_float, fixed_dequantizer, fixed_quantizer};
use crate::exec::steps::*;
use crate::ops::{Granularity, activation_of, biased_activation_of};
use graphwright_kernels::{Arithmetic, Binary, Formula, Quantization, Stored, Term, Unary};

const UNARY: &[(&str, Unary)] = &[
    ("Abs", Unary::Abs),
    ("Ceil", Unary::Ceil),
    ("Cos", Unary::Cos),
    ("Floor", Unary::Floor),
    ("IsNaN", Unary::IsNaN),
    ("Log", Unary::Log),
    ("Neg", Unary::Neg),
    ("Round", Unary::Round),
    ("Sin", Unary::Sin),
    ("Sqrt", Unary::Sqrt),
];

/// A formula under construction.
#[derive(Clone)]
pub(super) struct Draft<'a> {
    shape: &'a [usize],
    pub tasks: Vec<(Task<'a>, Made)>,
    pub sources: Vec<DraftSource<'a>>,
    pub terms: Vec<Term>,
}

#[derive(Clone)]
pub(super) struct DraftSource<'a> {
    pub value: Value<'a>,
    pub stored: Stored,
    /// The shape under which it broadcasts, if that is not its own.
    pub shape: Option<Shape>,
}

/// A task's result is this term, stored in this way.
type Made = (usize, Stored);

const TRUTH: Stored = Stored::Levels(Quantization::whole_numbers(false));

impl<'a> Draft<'a> {
    pub fn new(shape: &'a [usize]) -> Self {
        Draft { shape, tasks: Vec::new(), sources: Vec::new(), terms: Vec::new() }
    }

    pub fn result(&self) -> Value<'a> {
        self.tasks.last().and_then(|(task, _)| task.output(0)).expect("a task was added")
    }

    /// The terms, ending in that of the result, and how the result is stored.
    pub fn finished_terms(&self) -> (Vec<Term>, Stored) {
        let (last, stored) = self.tasks.last().expect("a task was added").1;
        (self.terms[..=last].to_vec(), stored)
    }

    /// Whether it takes one tensor of bytes to another.
    pub fn maps_levels(&self) -> bool {
        let is_first =
            |source: &DraftSource| source.value.slot == self.sources[0].value.slot && source.stored != Stored::Floats;
        !self.sources.is_empty() && self.sources.iter().all(is_first) && self.result().dtype() != DType::F32
    }

    /// After a failure the draft is of no further use.
    pub fn add(&mut self, task: Task<'a>, lowering: &Lowering<'a>) -> Option<()> {
        let y = task.only_output().filter(|y| {
            y.shape() == self.shape && matches!(y.dtype(), DType::F32 | DType::Bool | DType::U8 | DType::I8)
        })?;
        // Before opset 7, operators broadcast by other rules.
        require!(
            task.node().op.attributes.get("broadcast").is_none() && task.node().inputs.len() <= Formula::MAX_SOURCES
        );
        let known = self.sources.len();
        let made = self.translate(task, y.dtype(), lowering.settings.fuse)?;
        // Only the first task may wait for its operands: a later one would pull other work ahead of its place.
        let is_ready =
            self.tasks.is_empty() || self.sources[known..].iter().all(|source| lowering.is_ready(source.value));
        self.tasks.push((task, made));
        (is_ready && self.sources.len() <= Formula::MAX_SOURCES && self.terms.len() <= Formula::MAX_TERMS).then_some(())
    }

    fn translate(&mut self, task: Task<'a>, dtype: DType, fuse: bool) -> Option<Made> {
        let name = if task.node().op.domain().is_empty() { task.node().op.op_type.as_str() } else { "" };
        let term = match name {
            "QuantizeLinear" => return self.quantize(task, dtype, fuse),
            "DequantizeLinear" => self.dequantize(task)?,
            "Cast" => return self.cast(task, dtype, fuse),
            "Where" => {
                let condition = self.whole(task.input(0).filter(|condition| condition.dtype() == DType::Bool)?)?;
                let (chosen, other) = (self.float(task.input(1)?, fuse)?, self.float(task.input(2)?, fuse)?);
                self.push(Term::Select([condition, chosen, other]))
            }
            _ => self.of_floats(task, name, fuse)?,
        };
        match dtype {
            DType::F32 => Some((term, Stored::Floats)),
            DType::Bool => Some((term, TRUTH)),
            _ => None,
        }
    }

    /// A task whose inputs are all floats.
    fn of_floats(&mut self, task: Task<'a>, name: &str, fuse: bool) -> Option<usize> {
        let x = self.float(task.input(0)?, fuse)?;
        if let Some(&(_, function)) = UNARY.iter().find(|(known, _)| *known == name) {
            return Some(self.push(Term::Unary(function, x)));
        }
        let binary: Option<fn([usize; 2]) -> Term> = match name {
            "Add" | "Sum" => Some(|x| Term::Arithmetic(Arithmetic::Add, x)),
            "Sub" => Some(|x| Term::Arithmetic(Arithmetic::Sub, x)),
            "Mul" => Some(|x| Term::Arithmetic(Arithmetic::Mul, x)),
            "Div" => Some(|x| Term::Arithmetic(Arithmetic::Div, x)),
            "Max" => Some(|x| Term::Binary(Binary::Max, x)),
            "Min" => Some(|x| Term::Binary(Binary::Min, x)),
            "PRelu" if task.node().opset >= 7 => Some(|x| Term::Binary(Binary::PRelu, x)),
            "Equal" => Some(|x| Term::Binary(Binary::Equal, x)),
            "Less" => Some(|x| Term::Binary(Binary::Less, x)),
            "LessOrEqual" => Some(|x| Term::Binary(Binary::LessOrEqual, x)),
            "Greater" => Some(|[a, b]| Term::Binary(Binary::Less, [b, a])),
            "GreaterOrEqual" => Some(|[a, b]| Term::Binary(Binary::LessOrEqual, [b, a])),
            "Pow" => return self.power(x, task.input(1)?, fuse),
            "Reciprocal" => {
                let one = self.push(Term::Number(1.0));
                return Some(self.push(Term::Arithmetic(Arithmetic::Div, [one, x])));
            }
            _ => None,
        };
        if let Some(binary) = binary {
            return task.inputs().skip(1).try_fold(x, |so_far, next| {
                let next = self.float(next, fuse)?;
                Some(self.push(binary([so_far, next])))
            });
        }
        let call = task.call();
        if let Some(activation) = activation_of(&call) {
            return Some(self.push(Term::Activation(activation, x)));
        }
        if name == "Clip" && task.node().opset >= 11 && !task.is_widened() {
            return self.clip(x, task);
        }
        let (activation, bias) = (biased_activation_of(&call)?, self.float(task.input(1)?, fuse)?);
        let sum = self.push(Term::Arithmetic(Arithmetic::Add, [x, bias]));
        Some(self.push(Term::Activation(activation, sum)))
    }

    fn power(&mut self, x: usize, exponent: Value<'a>, fuse: bool) -> Option<usize> {
        let number = Some(exponent)
            .filter(|exponent| exponent.len() == 1)
            .and_then(|exponent| exponent.constant()?.to_f64s().ok());
        let times = |draft: &mut Self, a| draft.push(Term::Arithmetic(Arithmetic::Mul, [a, x]));
        Some(match number.as_deref() {
            Some([2.0]) => times(self, x),
            Some([3.0]) => {
                let square = times(self, x);
                times(self, square)
            }
            _ => {
                let exponent = self.float(exponent, fuse)?;
                self.push(Term::Binary(Binary::Pow, [x, exponent]))
            }
        })
    }

    /// A Clip whose bounds only a run can tell. One that is NaN does not apply.
    fn clip(&mut self, mut x: usize, task: Task<'a>) -> Option<usize> {
        for (position, widest) in [(1, f32::MIN), (2, f32::MAX)] {
            let bound = match task.input(position) {
                Some(bound) => self.float(Some(bound).filter(|bound| bound.len() == 1)?, false)?,
                None => self.push(Term::Number(widest)),
            };
            let is_beyond = self.push(Term::Binary(Binary::Less, if position == 1 { [x, bound] } else { [bound, x] }));
            x = self.push(Term::Select([is_beyond, bound, x]));
        }
        Some(x)
    }

    fn cast(&mut self, task: Task<'a>, to: DType, fuse: bool) -> Option<Made> {
        let x = task.input(0)?;
        let term = match (x.stored_dtype(), to) {
            (DType::U8 | DType::I8, DType::F32) => return Some((self.whole(x)?, Stored::Floats)),
            (DType::Bool, DType::F32) => self.whole(x)?,
            (DType::F32, DType::Bool) => self.float(x, fuse)?,
            _ => return None,
        };
        let zero = self.push(Term::Number(0.0));
        Some((
            self.push(Term::Binary(Binary::NotEqual, [term, zero])),
            if to == DType::Bool { TRUTH } else { Stored::Floats },
        ))
    }

    fn quantize(&mut self, task: Task<'a>, dtype: DType, fuse: bool) -> Option<Made> {
        let x = self.float(task.input(0)?, fuse)?;
        if let Some(quantization) = fixed_quantizer(task) {
            return Some((x, Stored::Levels(quantization)));
        }
        require!(
            divides_in_float(task)
                && task.input(2).is_none_or(|zero| zero.dtype() == dtype)
                && matches!(dtype, DType::U8 | DType::I8)
        );
        let [scale, zero] = self.parameters(task)?;
        let scaled = self.push(Term::Arithmetic(Arithmetic::Div, [x, scale]));
        let rounded = self.push(Term::Unary(Unary::Round, scaled));
        let level = self.push(Term::Arithmetic(Arithmetic::Add, [rounded, zero]));
        Some((level, Stored::Levels(Quantization::whole_numbers(dtype == DType::I8))))
    }

    fn dequantize(&mut self, task: Task<'a>) -> Option<usize> {
        let x = task.input(0).filter(|x| matches!(x.dtype(), DType::U8 | DType::I8))?;
        match (fixed_dequantizer(task), self.made(x)) {
            (Some(quantization), None) => Some(self.source(x, Stored::Levels(quantization), None)),
            (Some(quantization), Some((term, stored))) if stored == Stored::Levels(quantization) => {
                Some(self.push(Term::Round(quantization, term)))
            }
            _ => {
                let (level, [scale, zero]) = (self.whole(x)?, self.parameters(task)?);
                let centred = self.push(Term::Arithmetic(Arithmetic::Sub, [level, zero]));
                Some(self.push(Term::Arithmetic(Arithmetic::Mul, [centred, scale])))
            }
        }
    }

    /// The scale and the zero point of a QuantizeLinear or DequantizeLinear, unless it has blocks.
    fn parameters(&mut self, task: Task<'a>) -> Option<[usize; 2]> {
        let mut shape: Shape = smallvec![1; self.shape.len()];
        match Granularity::of(&task.call()).ok()? {
            Granularity::Tensor => {}
            Granularity::Axis(axis) => shape[axis] = self.shape[axis],
            Granularity::Blocks { .. } => return None,
        }
        require!(task.inputs().skip(1).all(|parameter| self.made(parameter).is_none()));
        let scale = self.source(task.input(1)?.float()?, Stored::Floats, Some(shape.clone()));
        let zero = match task.input(2) {
            Some(zero) => self.source(zero, whole_numbers(zero.dtype())?, Some(shape)),
            None => self.push(Term::Number(0.0)),
        };
        Some([scale, zero])
    }

    /// The term of a `float` value. With `fuse`, that of a DequantizeLinear's result reads the levels.
    fn float(&mut self, value: Value<'a>, fuse: bool) -> Option<usize> {
        if let Some((term, _)) = self.made(value.float()?) {
            return Some(term);
        }
        if let Some(number) = value.scalar() {
            return Some(self.push(Term::Number(number)));
        }
        let dequantizer =
            value.producer().filter(|_| fuse).and_then(|task| Some((task.input(0)?, fixed_dequantizer(task)?)));
        Some(match dequantizer.filter(|&(levels, _)| self.made(levels).is_none()) {
            Some((levels, quantization)) => self.source(levels, Stored::Levels(quantization), None),
            None => self.source(value, Stored::Floats, None),
        })
    }

    /// The term of a value of 8-bit integers or truth values, as the numbers that they are.
    fn whole(&mut self, value: Value<'a>) -> Option<usize> {
        match self.made(value) {
            None => Some(self.source(value, whole_numbers(value.dtype())?, None)),
            Some((term, Stored::Levels(quantization))) if value.dtype() != DType::Bool => {
                let [scale, zero] =
                    [quantization.scale, quantization.zero as f32].map(|number| self.push(Term::Number(number)));
                let scaled = self.push(Term::Arithmetic(Arithmetic::Div, [term, scale]));
                let steps = self.push(Term::Round(Quantization { scale: 1.0, ..quantization }, scaled));
                Some(self.push(Term::Arithmetic(Arithmetic::Add, [steps, zero])))
            }
            Some((term, _)) => Some(term),
        }
    }

    fn made(&self, value: Value) -> Option<Made> {
        let producer = value.producer()?;
        self.tasks.iter().find(|(task, _)| task.index == producer.index).map(|&(_, made)| made)
    }

    fn source(&mut self, value: Value<'a>, stored: Stored, shape: Option<Shape>) -> usize {
        let is_same =
            |source: &DraftSource| source.value.slot == value.slot && source.stored == stored && source.shape == shape;
        let known = self.sources.iter().position(is_same);
        if let Some(term) = known.and_then(|source| self.terms.iter().position(|&term| term == Term::Source(source))) {
            return term;
        }
        self.sources.push(DraftSource { value, stored, shape });
        self.push(Term::Source(self.sources.len() - 1))
    }

    fn push(&mut self, term: Term) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }
}

fn whole_numbers(dtype: DType) -> Option<Stored> {
    matches!(dtype, DType::U8 | DType::I8 | DType::Bool)
        .then_some(Stored::Levels(Quantization::whole_numbers(dtype == DType::I8)))
}
