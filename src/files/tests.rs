use std::fs;
use std::path::Path;

use tempfile::{TempDir, tempdir};

use super::*;
use crate::ir::{Encoding, Initializer, Model};
use crate::tensor::Tensor;
use crate::text;

/// Large enough to be mapped.
const SIZE: usize = 300_000;

/// A text model whose `w` lies in a data file, as `entries` say.
fn referring(entries: &str) -> String {
    format!(
        r#"<ir_version: 10, opset_import: ["" : 21]>
        g () => (w) <uint8[3] small = ["location": "weights.bin"], uint8[{SIZE}] w = [{entries}]> {{}}"#
    )
}

/// A folder with `in.onnxtxt` and its `weights.bin`, every byte of which is `fill`.
fn external(fill: u8) -> (TempDir, Model) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("weights.bin"), vec![fill; SIZE + 3]).unwrap();
    fs::write(folder.path().join("in.onnxtxt"), referring(r#""location": "weights.bin", "offset": "3""#)).unwrap();
    let model = load(folder.path().join("in.onnxtxt")).unwrap();
    (folder, model)
}

fn listing(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn stored(model: &Model, name: &str) -> (Tensor, Encoding) {
    let value = model.initializers(model.main()).find(|&value| model[value].name == name).unwrap();
    let Some(Initializer::Dense(stored)) = model[value].initializer() else { panic!("`{name}` is sparse") };
    (stored.tensor.clone(), stored.encoding)
}

fn assert_holds(path: &Path, fill: u8) {
    assert!(stored(&load(path).unwrap(), "w") == (Tensor::vector(vec![fill; SIZE]), Encoding::External));
}

#[test]
fn mistaken_files_are_named() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("модель 1.ONNX");
    let cases: [(&[u8], &str); 13] = [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE HTML><html>", "web page"),
        (b"PK\x03\x04", "PyTorch"),
        (b"\x80\x02\x8a\x0a", "pickle"),
        (b"\x1c\0\0\0ORTM", ".ort"),
        (b"\x08\x01\0\0\0\0\0\0{\"w\"", "safetensors"),
        (b"{\"error\": 404}", "JSON"),
        (b"ir_version: 8\n", "protobuf's text format"),
        (b"Entry not found", "text, but not an ONNX model"),
        (b"\xff\xfe<\0", "UTF-16"),
        (b"\0\0\0\0\0\0", "does not start as an ONNX model"),
        (b"\x08\x08\x3a\x40\x0a", "truncated"),
    ];
    for (content, cause) in cases {
        fs::write(&path, content).unwrap();
        let message = load(&path).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("модель 1.ONNX: "), "{message}");
    }
    assert!(load(folder.path()).unwrap_err().to_string().contains("a folder"));
}

#[test]
fn the_extension_chooses_the_format_written_and_the_content_the_one_read() {
    let (folder, source) = (tempdir().unwrap(), "<ir_version: 10, opset_import: [\"\" : 21]>\ng (x) => (x) {\n}\n");
    let (model, as_text, as_binary) =
        (text::parse(source).unwrap(), folder.path().join("a.ONNXTXT"), folder.path().join("a.onnx"));
    assert!(save(&model, &as_text).unwrap().warnings[0].contains("not lossless"));
    assert_eq!(fs::read_to_string(&as_text).unwrap(), source);
    let saved = save(&model, &as_binary).unwrap();
    assert_eq!((saved.bytes, saved.data_file), (fs::metadata(&as_binary).unwrap().len(), None));
    fs::rename(&as_binary, &as_text).unwrap();
    assert_eq!(text::print(&load(&as_text).unwrap()), source);
}

#[test]
fn text_that_would_change_the_meaning_is_not_written() {
    let (folder, mut model) = external(1);
    model.add_constant(model.main(), "s", Tensor::from_strings(&[], vec![b"\xff"[..].into()]).unwrap());
    assert!(save(&model, folder.path().join("out.onnxtxt")).unwrap_err().to_string().contains("not UTF-8"));
    assert_eq!(listing(folder.path()), ["in.onnxtxt", "weights.bin"]);
}

#[test]
fn large_weights_go_to_the_data_file_and_what_may_decide_a_shape_never_does() {
    let ((_source, mut model), folder) = (external(1), tempdir().unwrap());
    let (main, path) = (model.main(), folder.path().join("out.onnx"));
    model.add_constant(main, "tied", stored(&model, "w").0);
    model.add_constant(main, "large", Tensor::vector(vec![2u8; 1024]));
    model.add_constant(main, "tiny", Tensor::vector([1i64, -1]));
    model.add_constant(main, "sizes", Tensor::vector(vec![1i64; 500]));
    let saved = save(&model, &path).unwrap();
    assert_eq!(listing(folder.path()), ["out.onnx", "out.onnx.data"]);
    assert_eq!(saved.data_file, Some(folder.path().join("out.onnx.data")));
    // `w` and `tied` at 0, and `large` at the next cache line.
    assert_eq!(saved.data_bytes, (SIZE as u64).next_multiple_of(64) + 1024);
    assert_holds(&path, 1);
    let again = load(&path).unwrap();
    assert_eq!(stored(&again, "large"), (Tensor::vector(vec![2u8; 1024]), Encoding::External));
    assert_eq!(["tiny", "small", "sizes"].map(|name| stored(&again, name).1), [Encoding::Raw; 3]);
}

#[test]
fn a_weight_that_spells_a_web_page_is_read_back() {
    let ((_source, mut model), folder) = (external(1), tempdir().unwrap());
    let (page, path) = (Tensor::vector(b"<html>".repeat(200)), folder.path().join("out.onnx"));
    let first = model.initializers(model.main()).next().unwrap();
    model.set_initializer(first, page.clone());
    save(&model, &path).unwrap();
    assert_eq!(stored(&load(&path).unwrap(), "small"), (page, Encoding::External));
}

#[test]
fn a_model_past_two_gibibytes_gets_a_data_file() {
    let (folder, weight) = (tempdir().unwrap(), Tensor::vector(vec![5u8; SIZE]));
    let mut model = text::parse("g () => () {}").unwrap();
    // Tied weights are repeated inline, but stored once in a data file, which keeps this test small.
    for index in 0..8000 {
        model.add_constant(model.main(), format!("w{index}"), weight.clone());
    }
    model.add_constant(model.main(), "w", weight);
    assert_eq!(save(&model, folder.path().join("out.onnx")).unwrap().data_bytes, SIZE as u64);
    assert_holds(&folder.path().join("out.onnx"), 5);
}

#[test]
fn a_pair_is_replaced_without_leftovers_also_in_place() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out.onnx");
    save(&external(1).1, &path).unwrap();
    let earlier = load(&path).unwrap();
    save(&external(2).1, &path).unwrap();
    let written = fs::read(&path).unwrap();
    save(&load(&path).unwrap(), &path).unwrap();
    assert_holds(&path, 2);
    assert_eq!(fs::read(&path).unwrap(), written);
    assert_eq!(listing(folder.path()), ["out.onnx", "out.onnx.data"]);
    assert!(stored(&earlier, "w").0.bytes().iter().all(|&byte| byte == 1));
}

#[test]
fn the_data_file_of_a_renamed_input_is_spared() {
    let folder = tempdir().unwrap();
    let (path, renamed) = (folder.path().join("model.onnx"), folder.path().join("original.onnx"));
    save(&external(1).1, &path).unwrap();
    fs::rename(&path, &renamed).unwrap();
    let model = load(&renamed).unwrap();
    for _ in 0..2 {
        assert_eq!(save(&model, &path).unwrap().data_file, Some(folder.path().join("model.onnx.1.data")));
    }
    assert!(save(&model, folder.path().join("model.onnx.data")).unwrap_err().to_string().contains("input's data file"));
    assert_holds(&renamed, 1);
    assert_holds(&path, 1);
}

#[test]
fn a_staged_model_is_read_back_before_anything_changes() {
    let (folder, (_source, model)) = (tempdir().unwrap(), external(2));
    let path = folder.path().join("out.onnx");
    save(&external(1).1, &path).unwrap();
    for (commits, fill) in [(false, 1), (true, 2)] {
        let staged = stage(&model, &path).unwrap();
        assert!(stored(&staged.load().unwrap(), "w") == (Tensor::vector(vec![2u8; SIZE]), Encoding::External));
        assert_holds(&path, 1);
        if commits {
            drop(staged.commit().unwrap())
        } else {
            drop(staged)
        }
        assert_holds(&path, fill);
        assert_eq!(listing(folder.path()), ["out.onnx", "out.onnx.data"]);
    }
}

#[test]
fn a_data_file_that_another_model_reads_is_spared() {
    let in_parent = referring(r#""location": "inner/out.onnx.data""#).replace("weights.bin", "inner/out.onnx.data");
    for other in ["inner/copy.onnx", "inner/out.onnx.bak", "parent.onnxtxt"] {
        let folder = tempdir().unwrap();
        let (path, other) = (folder.path().join("inner/out.onnx"), folder.path().join(other));
        fs::create_dir(folder.path().join("inner")).unwrap();
        let data = save(&external(1).1, &path).unwrap().data_file.unwrap();
        let is_beside = other.parent() == path.parent();
        fs::write(&other, if is_beside { fs::read(&path).unwrap() } else { in_parent.clone().into_bytes() }).unwrap();
        for fill in [2, 3] {
            assert_eq!(save(&external(fill).1, &path).unwrap().data_file, Some(path.with_extension("onnx.1.data")));
            assert_holds(&path, fill);
        }
        assert!(save(&external(4).1, data).unwrap_err().to_string().contains("this is the data file of"));
        assert_holds(&other, 1);
    }
}

#[test]
fn a_failed_save_leaves_nothing_behind() {
    let (folder, model) = external(1);
    assert!(save(&model, folder.path().join("no/out.onnx")).unwrap_err().to_string().contains("does not exist"));
    // The model's name fits, and that of its data file does not.
    assert!(save(&model, folder.path().join("m".repeat(253))).unwrap_err().to_string().contains("data file"));
    assert_eq!(listing(folder.path()), ["in.onnxtxt", "weights.bin"]);
}

#[test]
fn bad_references_to_data_are_refused() {
    let (folder, _) = external(1);
    fs::write(folder.path().join("pointer.bin"), "version https://git-lfs.github.com/spec/v1").unwrap();
    let absolute = format!(r#""location": {:?}"#, folder.path().join("weights.bin"));
    let cases = [
        (r#""location": "gone.bin""#, "tensor `w`: data file `gone.bin`: it is missing"),
        (r#""location": "../weights.bin""#, "inside the model's folder"),
        (&absolute, "inside the model's folder"),
        (r#""location": ".""#, "not a regular file"),
        (r#""location": "pointer.bin""#, "Git LFS"),
        (r#""location": "weights.bin", "offset": "4""#, "`weights.bin` is truncated"),
        (r#""location": "weights.bin", "offset": "18446744073709551615""#, "`weights.bin` is truncated"),
        (r#""location": "weights.bin", "offset": "-1""#, "`-1` is no offset"),
        (r#""location": "weights.bin", "length": "8""#, "needs 300000 bytes, but has 8"),
        (r#""offset": "0""#, "no location"),
    ];
    for (entries, cause) in cases {
        fs::write(folder.path().join("bad.onnxtxt"), referring(entries)).unwrap();
        let message = load(folder.path().join("bad.onnxtxt")).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[cfg(unix)]
#[test]
fn links_work_in_a_hub_cache_and_lead_nowhere_else() {
    use std::os::unix::fs::symlink;

    let ((blobs, _), snapshot) = (external(1), tempdir().unwrap());
    let (blob, link) = (blobs.path().join("in.onnxtxt"), snapshot.path().join("model.onnx"));
    symlink(&blob, &link).unwrap();
    symlink(blobs.path().join("weights.bin"), snapshot.path().join("weights.bin")).unwrap();
    assert_holds(&link, 1);

    let (copy, original) = (snapshot.path().join("copy.onnx"), fs::read(&blob).unwrap());
    fs::write(&copy, &original).unwrap();
    assert!(load(&copy).unwrap_err().to_string().contains("leads outside"));

    save(&load(&link).unwrap(), &link).unwrap();
    assert_holds(&link, 1);
    assert_eq!(fs::read(&blob).unwrap(), original);
}

#[cfg(unix)]
#[test]
fn permissions_are_ordinary_or_those_of_the_earlier_file() {
    use std::os::unix::fs::PermissionsExt;

    let (folder, model) = external(1);
    let mode = |name: &str| fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777;
    let path = folder.path().join("out.onnx");
    save(&model, &path).unwrap();
    assert_eq!([mode("out.onnx"), mode("out.onnx.data")], [mode("weights.bin"); 2]);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    save(&model, &path).unwrap();
    assert_eq!([mode("out.onnx"), mode("out.onnx.data")], [0o640; 2]);
}
