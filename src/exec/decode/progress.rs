//! The inputs of a decoder's next run, and how they follow from those of the last.

use indexmap::IndexMap;

use super::axes::CacheAxes;
use super::cache::{self, Cache};
use super::ports::Ports;
use crate::error::{Error, Result, ensure};
use crate::exec::memory::Datum;
use crate::exec::signature::Signature;
use crate::tensor::{DType, Tensor};

pub(super) struct Progress {
    pub batch: usize,
    /// The tokens that the next run adds to each row.
    pub new_tokens: usize,
    /// For each input its value in the next run, but for the caches and those that keep their defaults.
    pub inputs: Vec<Option<Tensor>>,
    pub caches: Vec<Cache>,
    /// For each row, whether each token so far is visible, the new ones included.
    mask: Vec<Vec<f64>>,
    /// For each row, the position that comes after its last visible token.
    next_positions: Vec<f64>,
}

impl Progress {
    pub fn start(signature: &Signature, ports: &Ports, prompt: &IndexMap<String, Tensor>) -> Result<Progress> {
        let defaults = signature.inputs.values().map(|input| input.default.clone()).enumerate();
        let mut inputs: Vec<_> = defaults.map(|(position, value)| value.filter(|_| ports.drives(position))).collect();
        for (name, tensor) in prompt {
            inputs[signature.accept(name, tensor.dtype(), tensor.shape())?] = Some(tensor.clone());
        }
        let missing = |position: usize| signature.missing(signature.name(position));
        let tokens = inputs[ports.tokens].clone().ok_or_else(|| missing(ports.tokens))?;
        let &[batch @ (1..), new_tokens @ (1..)] = tokens.shape() else {
            return Err(Error::Usage(format!(
                "a prompt must have shape batch by length and a token, but is {}",
                tokens.type_name()
            )));
        };
        let (mut caches, mut cached) = (Vec::new(), None);
        for &(position, _) in &ports.caches {
            let (input, given) = (&signature.inputs[position], inputs[position].take());
            let axes = CacheAxes::of(input, &signature.inputs[ports.tokens]);
            let past = given.or_else(|| cache::empty(input, axes.as_ref()?, batch)).ok_or_else(|| missing(position))?;
            cached.get_or_insert(cache::length(axes.as_ref(), past.shape()));
            caches.push(Cache::new(Datum::varying(&past)?));
        }
        let cached = cached.unwrap_or(0);
        if ports.counts_tokens {
            move_padding_to_the_end(signature, ports, &mut inputs, [batch, new_tokens])?;
        }

        let given_rows = |port| rows_of(signature, &inputs, port, [batch, new_tokens]);
        let mask = given_rows(ports.mask)?.unwrap_or_else(|| vec![vec![1.0; cached + new_tokens]; batch]);
        let counted = |row: &Vec<f64>| {
            let visible =
                row.iter().scan(0.0, |count, &mark| Some(std::mem::replace(count, *count + f64::from(mark != 0.0))));
            visible.skip(row.len() - new_tokens).collect()
        };
        let positions = given_rows(ports.positions)?.unwrap_or_else(|| mask.iter().map(counted).collect());
        let mut progress = Progress { batch, new_tokens, inputs, caches, mask, next_positions: Vec::new() };
        let after_last = |(row, positions): (usize, &Vec<f64>)| {
            positions[positions.len() - new_tokens + progress.last_visible(row)] + 1.0
        };
        progress.next_positions = positions.iter().enumerate().map(after_last).collect();

        let defaults = progress.derived(ports, positions.concat(), &vec![0.0; batch], cached > 0);
        for (position, shape, values) in defaults {
            if progress.inputs[position].is_none() {
                progress.set(signature, position, &shape, &values)?;
            }
        }
        let is_fed = |position: usize| {
            progress.inputs[position].is_some()
                || signature.inputs[position].default.is_some()
                || ports.is_cache(position)
        };
        let unfed = (0..progress.inputs.len()).find(|&position| !is_fed(position));
        unfed.map_or(Ok(progress), |position| Err(missing(position)))
    }

    /// Fails unless the tokens can be appended.
    pub fn check(&self, tokens: &Tensor) -> Result<()> {
        if matches!(*tokens.shape(), [rows, (1..)] if rows == self.batch) && tokens.dtype().is_integer() {
            return Ok(());
        }
        Err(Error::Usage(format!("the tokens must be integers in {} rows, but are {}", self.batch, tokens.type_name())))
    }

    pub fn append(&mut self, signature: &Signature, ports: &Ports, tokens: &Tensor) -> Result<()> {
        let types = ports.token_types.and_then(|port| self.inputs[port].as_ref()).map(Tensor::to_f64s).transpose()?;
        let last_type = |row: usize| {
            types.as_ref().and_then(|types| types.get(row * self.new_tokens + self.last_visible(row)).copied())
        };
        let types: Vec<f64> = (0..self.batch).map(|row| last_type(row).unwrap_or(0.0)).collect();
        let count = tokens.shape()[1];
        self.new_tokens = count;
        self.mask.iter_mut().for_each(|row| row.resize(row.len() + count, 1.0));
        let positions =
            self.next_positions.iter().flat_map(|&first| (0..count).map(move |step| first + step as f64)).collect();
        self.next_positions.iter_mut().for_each(|position| *position += count as f64);
        self.set(signature, ports.tokens, tokens.shape(), &tokens.to_f64s()?)?;
        let derived = self.derived(ports, positions, &types, true);
        derived.into_iter().try_for_each(|(position, shape, values)| self.set(signature, position, &shape, &values))
    }

    /// The position, the shape and the values of each input that follows from the mask and these.
    fn derived(
        &self,
        ports: &Ports,
        positions: Vec<f64>,
        types: &[f64],
        has_cache: bool,
    ) -> Vec<(usize, Vec<usize>, Vec<f64>)> {
        let Progress { batch, new_tokens, .. } = *self;
        let total = self.mask[0].len();
        let last_key = |row: &Vec<f64>| row.iter().filter(|&&mark| mark != 0.0).count() as f64 - 1.0;
        let all = [
            (ports.mask, vec![batch, total], self.mask.concat()),
            (ports.positions, vec![batch, new_tokens], positions),
            (ports.cache_positions, vec![new_tokens], (total - new_tokens..total).map(|place| place as f64).collect()),
            (
                ports.token_types,
                vec![batch, new_tokens],
                types.iter().flat_map(|&kind| vec![kind; new_tokens]).collect(),
            ),
            (ports.uses_cache, vec![1], vec![has_cache.into()]),
            (ports.past_length, vec![1], vec![(total - new_tokens) as f64]),
            (ports.total_length, vec![1], vec![total as f64]),
            (ports.last_keys, vec![batch], self.mask.iter().map(last_key).collect()),
        ];
        all.into_iter().filter_map(|(port, shape, values)| Some((port?, shape, values))).collect()
    }

    fn set(&mut self, signature: &Signature, position: usize, shape: &[usize], values: &[f64]) -> Result<()> {
        let (declared, last) = (signature.inputs[position].declared.as_ref(), self.inputs[position].as_ref());
        let dtype = last.map(Tensor::dtype).or(declared.map(|declared| declared.dtype)).unwrap_or(DType::I64);
        // Exporters write a count as a scalar or a vector, and one for each row as a vector or a column.
        let shape = match (shape, declared.and_then(|declared| declared.shape.as_ref()).map(Vec::len)) {
            ([1], Some(0)) => &[][..],
            (&[rows], Some(2)) => &[rows, 1],
            _ => shape,
        };
        signature.accept(signature.name(position), dtype, shape)?;
        self.inputs[position] = Some(Tensor::from_f64s(dtype, shape, values)?);
        Ok(())
    }

    /// Which of a row's new tokens is the last that the mask shows. A prompt may end in padding.
    fn last_visible(&self, row: usize) -> usize {
        let new = &self.mask[row][self.mask[row].len() - self.new_tokens..];
        new.iter().rposition(|&mark| mark != 0.0).unwrap_or(self.new_tokens - 1)
    }

    /// The logits after each row's last visible token, as batch by vocabulary. `are_picked` says that the model has
    /// been given only the [`last_tokens`](Self::last_tokens).
    pub fn last_logits(&self, logits: &Tensor, are_picked: bool) -> Result<Tensor> {
        let (steps, vocabulary) = match *logits.shape() {
            [batch, vocabulary @ (1..)] if batch == self.batch => (1, vocabulary),
            [batch, steps, vocabulary @ (1..)] if batch == self.batch && [1, self.new_tokens].contains(&steps) => {
                (steps, vocabulary)
            }
            _ => (0, 0),
        };
        ensure!(
            steps > 0 && logits.dtype().size().is_some(),
            "{} are not logits for {} rows of tokens",
            logits.type_name(),
            self.batch
        );
        let ends_in_padding = (0..self.batch).any(|row| self.last_visible(row) + 1 < self.new_tokens);
        if steps < self.new_tokens && ends_in_padding && !are_picked {
            let fault = "the model gives logits only for the last position, where a row of this prompt has padding";
            return Err(Error::Usage(format!(
                "{fault}; pad it on the left if the model allows that, or decode it alone"
            )));
        }
        Tensor::from_bytes(logits.dtype(), &[self.batch, vocabulary], self.last_rows(logits, steps).into())
    }

    /// Of a value that is batch by new tokens by some width, each row's last visible token.
    pub fn last_tokens(&self, value: &Tensor) -> Option<Tensor> {
        let &[batch, steps, width] = value.shape() else { return None };
        let fits = [batch, steps] == [self.batch, self.new_tokens] && value.dtype().size().is_some();
        fits.then(|| Tensor::from_bytes(value.dtype(), &[batch, 1, width], self.last_rows(value, steps).into()).ok())?
    }

    fn last_rows(&self, value: &Tensor, steps: usize) -> Vec<u8> {
        let len = value.byte_len() / (self.batch * steps);
        let last = |row| &value.bytes()[(row * steps + self.last_visible(row).min(steps - 1)) * len..][..len];
        (0..self.batch).map(last).collect::<Vec<_>>().concat()
    }
}

/// The rows of an input that has an entry for each new token, and perhaps for those before, if it is given.
fn rows_of(
    signature: &Signature,
    inputs: &[Option<Tensor>],
    port: Option<usize>,
    [batch, new_tokens]: [usize; 2],
) -> Result<Option<Vec<Vec<f64>>>> {
    let Some((name, tensor)) = port.and_then(|port| Some((signature.name(port), inputs[port].as_ref()?))) else {
        return Ok(None);
    };
    match *tensor.shape() {
        [rows, len] if len >= new_tokens && (rows == batch || rows == 1) => {
            Ok(Some(tensor.to_f64s()?.chunks_exact(len).cycle().take(batch).map(<[f64]>::to_vec).collect()))
        }
        _ => Err(Error::Usage(format!(
            "to decode, `{name}` needs a row for each row of tokens, but is {}",
            tensor.type_name()
        ))),
    }
}

/// Puts the visible tokens of each row of a prompt first, in every input that has an entry for each token.
fn move_padding_to_the_end(
    signature: &Signature,
    ports: &Ports,
    inputs: &mut [Option<Tensor>],
    sizes @ [batch, new_tokens]: [usize; 2],
) -> Result<()> {
    let order_of = |marks: Vec<f64>| {
        let mut order: Vec<usize> = (0..new_tokens).collect();
        order.sort_by_key(|token| marks[marks.len() - new_tokens + token] == 0.0);
        order
    };
    let orders: Vec<_> = rows_of(signature, inputs, ports.mask, sizes)?.into_iter().flatten().map(order_of).collect();
    if orders.iter().all(|order| order.is_sorted()) {
        return Ok(());
    }
    for port in [Some(ports.tokens), ports.mask, ports.positions, ports.token_types].into_iter().flatten() {
        let Some((mut rows, tensor)) = rows_of(signature, inputs, Some(port), sizes)?.zip(inputs[port].as_mut()) else {
            continue;
        };
        for (row, order) in rows.iter_mut().zip(&orders) {
            let new = row.split_off(row.len() - new_tokens);
            row.extend(order.iter().map(|&token| new[token]));
        }
        *tensor = Tensor::from_f64s(tensor.dtype(), &[batch, rows[0].len()], &rows.concat())?;
    }
    Ok(())
}
