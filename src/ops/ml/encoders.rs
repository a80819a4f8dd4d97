//! The operators that look labels and categories up.

use std::collections::BTreeMap;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{listed, rows_and_columns};
use crate::error::{Result, ensure, invalid};
use crate::ops::compute::support::filled;
use crate::ops::movement::take;
use crate::ops::{Call, Prepared, concatenate};
use crate::tensor::{Container, DType, Sequence, Tensor};

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key {
    Int(i64),
    /// The bits, with one pattern for both zeros and one for every NaN.
    Float(u64),
    Text(Bytes),
}

fn keys_in(tensor: &Tensor) -> Result<Vec<Key>> {
    let of_float = |x: f64| Key::Float(if x.is_nan() { f64::NAN } else { x + 0.0 }.to_bits());
    Ok(match tensor.strings() {
        Some(strings) => strings.iter().cloned().map(Key::Text).collect(),
        None if tensor.dtype().is_float() => tensor.to_f64s()?.into_iter().map(of_float).collect(),
        None => tensor.to_i64s()?.into_iter().map(Key::Int).collect(),
    })
}

/// The position of each key in a list. Of equal keys, the last one counts.
fn positions(keys: &Tensor) -> Result<FxHashMap<Key, usize>> {
    Ok(keys_in(keys)?.into_iter().zip(0..).collect())
}

/// Maps keys of one type to values of another.
struct Table {
    key_type: DType,
    positions: FxHashMap<Key, usize>,
    /// One for each key, and then the default.
    values: Tensor,
}

impl Table {
    fn new(call: &Call, keys: &Tensor, values: &Tensor) -> Result<Table> {
        ensure!(keys.len() == values.len(), "it has {} keys, but {} values", keys.len(), values.len());
        let default = match (call.attributes.tensor("default_tensor")?, values.dtype()) {
            (Some(tensor), _) => tensor.reshape(&[1])?,
            (None, DType::String) => {
                Tensor::from_strings(&[1], vec![call.string("default_string")?.to_owned().into()])?
            }
            (None, DType::I64) => Tensor::vector([call.int("default_int64")?]),
            (None, dtype) if dtype.is_float() => {
                Tensor::from_f64s(dtype, &[1], &[call.attributes.float("default_float")?.unwrap_or(-0.0).into()])?
            }
            (None, dtype) => Tensor::from_f64s(dtype, &[1], &[call.int("default_int64")? as f64])?,
        };
        Ok(Table { key_type: keys.dtype(), positions: positions(keys)?, values: concatenate(&[values, &default], 0)? })
    }

    /// Looks `x` up in the table that has keys of its type.
    fn look_up(tables: &[Table], x: &Tensor) -> Result<Tensor> {
        let table = tables.iter().find(|table| table.key_type == x.dtype());
        let Table { positions, values, .. } = table.ok_or_else(|| invalid!("it has no keys of type {}", x.dtype()))?;
        let found: Vec<_> =
            keys_in(x)?.iter().map(|key| positions.get(key).copied().unwrap_or(values.len() - 1)).collect();
        take(values, 0, &found)?.reshape(x.shape())
    }
}

fn both_ways(call: &Call, strings: &Tensor, ints: &Tensor) -> Result<Prepared> {
    let tables = [Table::new(call, strings, ints)?, Table::new(call, ints, strings)?];
    Prepared::single(move |operands| Table::look_up(&tables, operands.tensor(0)?))
}

pub(super) fn category_mapper(call: &Call) -> Result<Prepared> {
    both_ways(call, &listed(call, &["cats_strings"])?, &listed(call, &["cats_int64s"])?)
}

pub(super) fn label_encoder(call: &Call) -> Result<Prepared> {
    if call.opset < 2 {
        let classes = listed(call, &["classes_strings"])?;
        return both_ways(call, &classes, &Tensor::vector(Vec::from_iter(0..classes.len() as i64)));
    }
    let mut keys = listed(call, &["keys_strings", "keys_int64s", "keys_floats", "keys_tensor"])?;
    let mut values = listed(call, &["values_strings", "values_int64s", "values_floats", "values_tensor"])?;
    // Until ONNX said that the last of equal keys counts, ONNX Runtime took the first.
    if call.opset < 4 {
        let reversed = |vector: &Tensor| take(vector, 0, &Vec::from_iter((0..vector.len()).rev()));
        (keys, values) = (reversed(&keys)?, reversed(&values)?);
    }
    let tables = [Table::new(call, &keys, &values)?];
    Prepared::single(move |operands| Table::look_up(&tables, operands.tensor(0)?))
}

pub(super) fn one_hot(call: &Call) -> Result<Prepared> {
    let categories = listed(call, &["cats_strings", "cats_int64s"])?;
    let (positions, allows_unknown) = (positions(&categories)?, call.int("zeros")? != 0);
    Prepared::single(move |operands| {
        let (x, width) = (operands.tensor(0)?, categories.len());
        let fits = x.strings().is_some() == categories.strings().is_some();
        ensure!(fits, "its categories are {}, but its input is {}", categories.dtype(), x.dtype());
        // A missing value must not become category 0.
        let whole = |number: f64| if number.is_nan() { i64::MIN } else { number as i64 };
        let x = match x.dtype().is_float() {
            true => Tensor::new(x.shape(), x.to_f64s()?.into_iter().map(whole).collect())?,
            false => x.clone(),
        };
        let shape = [x.shape(), &[width]].concat();
        let mut y = filled(&shape, 0f32)?;
        for (element, (row, key)) in y.chunks_mut(width).zip(keys_in(&x)?).enumerate() {
            match positions.get(&key) {
                Some(&position) => row[position] = 1.0,
                None if allows_unknown => {}
                None => return Err(invalid!("element {element} of its input is not one of its categories")),
            }
        }
        Tensor::new(&shape, y)
    })
}

/// Each map lists its keys in order, as ONNX Runtime's do.
pub(super) fn zip_map(call: &Call) -> Result<Prepared> {
    let labels = listed(call, &["classlabels_strings", "classlabels_int64s"])?;
    let order: Vec<usize> = keys_in(&labels)?.into_iter().zip(0..).collect::<BTreeMap<_, _>>().into_values().collect();
    let keys = take(&labels, 0, &order)?;
    Prepared::single(move |operands| {
        let x = operands.tensor(0)?;
        let [_, columns] = rows_and_columns(x)?;
        ensure!(columns == labels.len(), "it has {} labels for {columns} scores", labels.len());
        let map = |row: &[f32]| {
            let values = Tensor::vector(Vec::from_iter(order.iter().map(|&column| row[column])));
            Tensor::from(Container::Map { keys: keys.clone(), values })
        };
        Ok(x.values::<f32>()?.chunks(columns).map(map).collect::<Sequence>().into())
    })
}
