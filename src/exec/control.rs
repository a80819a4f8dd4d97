//! If, Loop, Scan and SequenceMap, on top of any way to run a body.

use super::program::{Body, Node, Program};
use super::stack::{empty_stack, slice, stack};
use crate::error::{Context, Result, ensure, invalid, unsupported};
use crate::ir::DimSize;
use crate::ops::normalize_axis;
use crate::tensor::{DType, Sequence, Tensor};

/// Runs bodies.
pub(super) trait Runner {
    /// The outputs of a program, given all its inputs.
    fn run(&mut self, program: &Program, inputs: Vec<Tensor>) -> Result<Vec<Tensor>>;

    /// Hears of each slice of a scan output, which is kept until the loop ends.
    fn keep(&mut self, _slice: &Tensor) -> Result<()> {
        Ok(())
    }
}

/// Runs a node that has bodies. `read` gives the value of a slot in the node's program.
pub(super) fn run(node: &Node, read: impl Fn(usize) -> Tensor, runner: &mut dyn Runner) -> Result<Vec<Tensor>> {
    let inputs: Vec<Option<Tensor>> = node.inputs.iter().map(|input| input.map(&read)).collect();
    let bind = |body: &Body| body.captures.iter().map(|&slot| read(slot)).collect();
    let results = match node.bodies.as_slice() {
        [_, _] => {
            let body = branch(node, &read)?;
            Bound { body, captures: bind(body), runner }.run(Vec::new())?
        }
        [body] => {
            let mut body = Bound { body, captures: bind(body), runner };
            match (node.op.op_type.as_str(), node.opset) {
                ("Loop", _) => run_loop(&inputs, &mut body)?,
                ("SequenceMap", _) => map_sequences(&required(&inputs)?, &mut body)?,
                (_, ..9) => run_batched_scan(node, &inputs, &mut body)?,
                _ => Scan::of(node, "scan_input_directions")?.run(required(&inputs)?, &mut body)?,
            }
        }
        _ => unreachable!("a control-flow node has one or two bodies"),
    };
    node.check_results(&results)?;
    Ok(results)
}

/// The body that an If takes.
pub(super) fn branch(node: &Node, read: impl Fn(usize) -> Tensor) -> Result<&Body> {
    let condition = node.inputs.first().copied().flatten().ok_or_else(|| invalid!("it has no condition"))?;
    let body = &node.bodies[usize::from(!truth(&read(condition))?)];
    ensure!(body.program.inputs.len() == body.captures.len(), "a branch takes no inputs");
    Ok(body)
}

/// A body with the values that it captures.
struct Bound<'a> {
    body: &'a Body,
    captures: Vec<Tensor>,
    runner: &'a mut dyn Runner,
}

impl Bound<'_> {
    fn run(&mut self, mut inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let expected = self.body.program.inputs.len() - self.captures.len();
        ensure!(inputs.len() == expected, "its body takes {expected} inputs, but gets {}", inputs.len());
        inputs.extend(self.captures.iter().cloned());
        self.runner.run(&self.body.program, inputs)
    }

    /// An empty list of slices for each of the body's outputs after the first `carried`.
    fn scan_outputs(&self, carried: usize) -> Result<Vec<Vec<Tensor>>> {
        let outputs = self.body.program.outputs.len();
        ensure!(outputs >= carried, "its body must have at least {carried} outputs, but has {outputs}");
        Ok(vec![Vec::new(); outputs - carried])
    }

    /// Runs one iteration, adds its last outputs to `scans`, and returns the others.
    fn iterate(&mut self, iteration: usize, inputs: Vec<Tensor>, scans: &mut [Vec<Tensor>]) -> Result<Vec<Tensor>> {
        let mut carried = self.run(inputs).context(|| format!("iteration {iteration}"))?;
        for (slice, scan) in carried.split_off(carried.len() - scans.len()).into_iter().zip(scans) {
            self.runner.keep(&slice)?;
            scan.push(slice);
        }
        Ok(carried)
    }

    /// Joins what one output of the body gave. Without any iteration, its declaration must tell the type.
    fn join(&self, output: usize, slices: &[Tensor], axis: i64) -> Result<Tensor> {
        if !slices.is_empty() {
            return stack(slices, axis);
        }
        let declared = self.body.program.output_types[output].as_ref();
        let declared = declared.ok_or_else(|| invalid!("it never ran, and body output {output} declares no type"))?;
        let size = |size: &DimSize| if let DimSize::Value(size) = *size { size.max(0) as usize } else { 0 };
        let shape = declared.shape.iter().flatten().map(|dim| size(&dim.size)).collect();
        empty_stack(declared.dtype, shape, axis)
    }
}

fn required(inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
    inputs.iter().map(|input| input.clone().ok_or_else(|| invalid!("a state or scan input is omitted"))).collect()
}

fn truth(condition: &Tensor) -> Result<bool> {
    ensure!(
        condition.dtype() == DType::Bool && condition.len() == 1,
        "a condition must be one bool, not {condition:?}"
    );
    Ok(condition.bytes()[0] != 0)
}

fn run_loop(inputs: &[Option<Tensor>], body: &mut Bound) -> Result<Vec<Tensor>> {
    let trips = match inputs.first() {
        Some(Some(count)) => {
            ensure!(count.len() == 1, "a trip count must be one integer, not {count:?}");
            count.to_i64s()?[0]
        }
        _ => i64::MAX,
    };
    // The condition is carried like the state. ONNX Runtime obeys the body's even if the node omits its own.
    let mut carried = vec![inputs.get(1).cloned().flatten().unwrap_or_else(|| Tensor::scalar(true))];
    carried.extend(required(inputs.get(2..).unwrap_or_default())?);
    let mut scans = body.scan_outputs(carried.len())?;
    for iteration in 0..trips {
        if !truth(&carried[0])? {
            break;
        }
        carried.insert(0, Tensor::scalar(iteration));
        carried = body.iterate(iteration as usize, carried, &mut scans)?;
    }
    let first_scan = carried.len();
    let scans = scans.iter().enumerate().map(|(index, slices)| body.join(first_scan + index, slices, 0));
    carried.into_iter().skip(1).map(Ok).chain(scans).collect()
}

/// Runs the body on the items at each position of the sequences. A tensor among the inputs goes to every iteration.
fn map_sequences(inputs: &[Tensor], body: &mut Bound) -> Result<Vec<Tensor>> {
    let len = inputs.first().and_then(Tensor::sequence).ok_or_else(|| invalid!("input 0 must be a sequence"))?.len();
    let mut sequences = inputs.iter().filter_map(Tensor::sequence);
    ensure!(sequences.all(|other| other.len() == len), "its sequences differ in length");
    let mut results = body.scan_outputs(0)?;
    for position in 0..len {
        let item = |input: &Tensor| input.sequence().and_then(|items| items.get(position)).unwrap_or(input).clone();
        body.iterate(position, inputs.iter().map(item).collect(), &mut results)?;
    }
    ensure!(results.iter().flatten().all(|item| item.container().is_none()), "its body must give tensors");
    Ok(results.into_iter().map(|items| Sequence::from_iter(items).into()).collect())
}

/// The attributes of a Scan. A list that is too short goes on with zeros.
struct Scan<'a> {
    scanned: usize,
    input_axes: &'a [i64],
    input_directions: &'a [i64],
    output_axes: &'a [i64],
    output_directions: &'a [i64],
}

impl<'a> Scan<'a> {
    fn of(node: &'a Node, input_directions: &str) -> Result<Self> {
        let list = |name| node.op.attributes.ints(name).map(Option::unwrap_or_default);
        let scanned = node.op.attributes.int("num_scan_inputs")?.and_then(|count| usize::try_from(count).ok());
        Ok(Scan {
            scanned: scanned
                .filter(|&count| count > 0)
                .ok_or_else(|| invalid!("`num_scan_inputs` must be positive"))?,
            input_axes: list("scan_input_axes")?,
            input_directions: list(input_directions)?,
            output_axes: list("scan_output_axes")?,
            output_directions: list("scan_output_directions")?,
        })
    }

    fn run(&self, mut state: Vec<Tensor>, body: &mut Bound) -> Result<Vec<Tensor>> {
        let entry = |list: &[i64], index: usize| list.get(index).copied().unwrap_or(0);
        ensure!(self.scanned <= state.len(), "it scans {} inputs, but has {}", self.scanned, state.len());
        let mut sequences = Vec::new();
        for (index, tensor) in state.split_off(state.len() - self.scanned).into_iter().enumerate() {
            let axis = normalize_axis(entry(self.input_axes, index), tensor.rank())?;
            sequences.push((tensor, axis, entry(self.input_directions, index) != 0));
        }
        let mut lengths = sequences.iter().map(|(tensor, axis, _)| tensor.shape()[*axis]);
        let len = lengths.next().unwrap_or(0);
        ensure!(lengths.all(|other| other == len), "its scan inputs differ in length");

        let mut scans = body.scan_outputs(state.len())?;
        for iteration in 0..len {
            for (tensor, axis, reversed) in &sequences {
                state.push(slice(tensor, *axis, if *reversed { len - 1 - iteration } else { iteration })?);
            }
            state = body.iterate(iteration, state, &mut scans)?;
        }
        for (index, slices) in scans.iter_mut().enumerate() {
            if entry(self.output_directions, index) != 0 {
                slices.reverse();
            }
            state.push(body.join(state.len(), slices, entry(self.output_axes, index))?);
        }
        Ok(state)
    }
}

/// Opset 8's Scan, whose operands all have a batch axis in front.
fn run_batched_scan(node: &Node, inputs: &[Option<Tensor>], body: &mut Bound) -> Result<Vec<Tensor>> {
    let Some((None, inputs)) = inputs.split_first() else { return Err(unsupported!("Scan with `sequence_lens`")) };
    let (scan, inputs) = (Scan::of(node, "directions")?, required(inputs)?);
    let batch = inputs.first().and_then(|input| input.shape().first().copied()).unwrap_or(0);
    ensure!(batch > 0 && inputs.iter().all(|x| x.shape().first() == Some(&batch)), "its inputs need one batch size");
    let mut outputs = body.scan_outputs(0)?;
    for item in 0..batch {
        let inputs = inputs.iter().map(|input| slice(input, 0, item)).collect::<Result<_>>()?;
        outputs.iter_mut().zip(scan.run(inputs, body)?).for_each(|(items, result)| items.push(result));
    }
    outputs.iter().map(|items| stack(items, 0)).collect()
}
