use half::{bf16, f16};
use proptest::prelude::*;

use super::*;
use crate::tensor::DType;

fn npy(descr: &str, order: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), elements].concat()
}

fn only(file: Vec<u8>) -> Result<Tensor> {
    Ok(decode(file.into())?[0].clone())
}

fn strings(items: &[&'static [u8]]) -> Tensor {
    Tensor::from_strings(&[items.len()], items.iter().copied().map(Bytes::from_static).collect()).unwrap()
}

fn deflated(name: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated).large_file(true);
    archive.start_file(name, options).unwrap();
    archive.write_all(content).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_layout_is_read() {
    let columns = npy("|u1", "True", "(2, 3, 2)", &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]);
    assert_eq!(only(columns).unwrap(), Tensor::new(&[2, 3, 2], (0..12u8).collect()).unwrap());
    assert_eq!(only(npy(">i2", "False", "(2,)", &[1, 2, 255, 254])).unwrap(), Tensor::vector([258i16, -2]));
    assert_eq!(only(npy("<f2", "False", "()", &[0, 0x3c])).unwrap(), Tensor::scalar(f16::ONE));
    assert_eq!(only(npy("|b1", "False", "(1L,)", &[1])).unwrap(), Tensor::vector([true]));
    assert_eq!(only(npy(">U2", "False", "(1,)", &[0, 0, 0, 0xe9, 0, 0, 0, 0])).unwrap(), strings(&["é".as_bytes()]));
    assert_eq!(only(npy("|S2", "False", "(2,)", b"a\0bc")).unwrap(), strings(&[b"a", b"bc"]));
}

#[test]
fn archives_and_onnx_tensors_are_read() {
    let expected = IndexMap::from([("a/x".to_owned(), Tensor::vector([7u8]))]);
    assert_eq!(decode(deflated("a/x.npy", &npy("|u1", "False", "(1,)", &[7])).into()).unwrap(), expected);
    assert_eq!(decode(Bytes::from_static(b"\x08\x01\x10\x02\x42\x03a/x\x4a\x01\x07")).unwrap(), expected);
}

#[test]
fn a_lone_array_takes_the_name_of_its_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("pixels.npy"), npy("|u1", "False", "()", &[7])).unwrap();
    assert_eq!(read(folder.path().join("pixels.npy")).unwrap()["pixels"], Tensor::scalar(7u8));
}

#[test]
fn written_tensors_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    let mut tensors = IndexMap::from([
        ("/z:0".to_owned(), Tensor::new(&[2, 1], vec![f32::NAN, -0.0]).unwrap()),
        ("größe".to_owned(), Tensor::scalar(i64::MIN)),
        ("none".to_owned(), Tensor::new::<bool>(&[0, 3], vec![]).unwrap()),
        ("text".to_owned(), strings(&["名前".as_bytes(), b""])),
        ("bytes".to_owned(), strings(&[b"\xff"])),
        ("narrow".to_owned(), Tensor::scalar(bf16::ONE)),
    ]);
    write(&path, &tensors).unwrap();
    tensors["narrow"] = Tensor::scalar(1f32);
    assert!(read(&path).unwrap().iter().eq(&tensors));

    let int4 = IndexMap::from([("q".to_owned(), Tensor::from_bytes(DType::I4, &[0], Bytes::new()).unwrap())]);
    assert!(write(&path, &int4).unwrap_err().to_string().ends_with("tensor `q`: NumPy has no type for int4"));
    assert_eq!(read(&path).unwrap(), tensors);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let archive = deflated("x.npy", &npy("<f4", "False", "(1,)", &[0; 4]));
    let cases = [
        (npy("<f4", "False", "(1000000000000,)", &[0; 4]), "truncated"),
        (npy("<f4", "False", "(4611686018427387904, 8)", &[]), "too large"),
        (npy("<f4", "False", "(-1,)", &[]), "malformed"),
        (npy("<U0", "False", "(1000000000000,)", &[]), "`<U0`"),
        (npy("|O", "False", "()", &[]), "pickled"),
        (npy("<M8[ns]", "False", "()", &[0; 8]), "`<M8[ns]`"),
        (archive[..archive.len() - 30].to_vec(), "truncated"),
        (deflated("notes.txt", b"hello"), "array `notes.txt`: it is not a NumPy array"),
        (deflated("archive/data.pkl", b""), "torch.save"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "Git LFS"),
        (b"1,2,3\n".to_vec(), "no .npz or .npy"),
    ];
    for (file, cause) in cases {
        let message = only(file).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_entry_must_have_the_size_that_it_states() {
    let array = npy("|u1", "False", "()", &[7]);
    assert!(read_entry(&array[..], array.len() as u64).is_ok());
    assert!(read_entry(&array[..], array.len() as u64 - 1).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn an_empty_timestamp_is_no_panic() {
    // The field of large sizes becomes a timestamp without content.
    let mut file = deflated("x.npy", &npy("|u1", "False", "(1,)", &[7]));
    let field = file.windows(5).rposition(|name| name == b"x.npy").unwrap() + 5;
    file[field..field + 4].copy_from_slice(b"UT\0\0");
    assert!(decode(file.into()).unwrap_err().to_string().contains("damaged"));
}

proptest! {
    #[test]
    fn a_damaged_archive_never_gives_other_numbers(position: prop::sample::Index, byte: u8) {
        let mut file = deflated("x.npy", &npy("<i2", "False", "(2,)", &[1, 0, 2, 0]));
        *position.get_mut(&mut file) = byte;
        for tensor in decode(file.into()).unwrap_or_default().values() {
            prop_assert_eq!(tensor, &Tensor::vector([1i16, 2]));
        }
    }

    #[test]
    fn a_damaged_array_never_outgrows_its_file(position: prop::sample::Index, byte in 0x20..0x7fu8) {
        let mut file = npy(">U1", "True", "(2, 3)", &[0; 24]);
        *position.get_mut(&mut file) = byte;
        prop_assert!(only(file).map_or(0, |tensor| tensor.len()) <= 25);
    }
}

#[test]
fn another_compression_is_named() {
    let archive = super::pack(&indexmap::IndexMap::from([("x".to_owned(), Tensor::scalar(1f32))])).unwrap();
    let directory = archive.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    for (method, name) in [(12, "bzip2"), (14, "LZMA")] {
        let mut archive = archive.clone();
        (archive[8], archive[directory + 10]) = (method, method);
        let message = super::decode(archive.into()).unwrap_err().to_string();
        assert!(message.starts_with(&format!("`x.npy` is compressed with {name};")), "{message}");
    }
}
