//! An `.npz`, `.npy` or `.pb` file of inputs: read it, write it as an `.npz`, and read that.

#![no_main]

use std::io::{Cursor, Read, Write};

use graphwright::check::Tensors;
use graphwright::npz;
use graphwright::tensor::{DType, Tensor};
use graphwright_fuzz::{scratch, seeds};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

/// `TensorProto`s of shape [2]: in `raw_data`, `float_data`, `int64_data`, `int32_data` and `string_data`.
const PROTOS: [&[u8]; 5] = [
    b"\x08\x02\x10\x02\x42\x01x\x4a\x02\x01\x02",
    b"\x08\x02\x10\x01\x22\x08\0\0\x80\x3f\0\0\0\x40",
    b"\x08\x02\x10\x07\x3a\x02\x01\x02",
    b"\x08\x02\x10\x0a\x2a\x02\x01\x02",
    b"\x08\x02\x10\x08\x32\x01a\x32\x01b",
];

/// For each type: an archive that the product wrote, the array in it, and a compressed archive of that.
fn files() -> Vec<Vec<u8>> {
    let numbers = [DType::Bool, DType::U8, DType::I16, DType::I64, DType::F16, DType::F32, DType::F64];
    let numbers = numbers.map(|dtype| Tensor::from_f64s(dtype, &[2, 3], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]).unwrap());
    let strings = [&b"text"[..], b"\xff"].map(|text| Tensor::from_strings(&[1], vec![text.into()]).unwrap());
    let mut files: Vec<Vec<u8>> = PROTOS.map(Vec::from).into();
    for tensor in numbers.into_iter().chain(strings) {
        let path = scratch("seed.npz");
        npz::write(&path, &Tensors::from([("x".to_owned(), tensor)])).unwrap();
        let (stored, mut array) = (seeds::written(&path), Vec::new());
        ZipArchive::new(Cursor::new(&stored)).unwrap().by_index(0).unwrap().read_to_end(&mut array).unwrap();
        let mut compressed = ZipWriter::new(Cursor::new(Vec::new()));
        compressed.start_file("x.npy", SimpleFileOptions::default().large_file(true)).unwrap();
        compressed.write_all(&array).unwrap();
        files.extend([stored, array, compressed.finish().unwrap().into_inner()]);
    }
    files
}

libfuzzer_sys::fuzz_target!(init: seeds::plant(files), |data: &[u8]| {
    let Ok(tensors) = npz::decode(data.to_vec().into()) else { return };
    let path = scratch("tensors.npz");
    if npz::write(&path, &tensors).is_ok() {
        let again = npz::read(&path).expect("what was written can be read");
        assert!(tensors.keys().eq(again.keys()), "the names have changed");
        for (before, after) in tensors.values().zip(again.values()) {
            // bfloat16 is widened, and NumPy drops the zeros that a string ends with.
            let may_change = matches!(before.dtype(), DType::BF16 | DType::String);
            assert!(before == after || may_change && before.shape() == after.shape(), "{before:?} became {after:?}");
        }
    }
});
