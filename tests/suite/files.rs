//! Files as people have them, and what a full disk, a kill or a closed pipe leaves of them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use graphwright::check::Tensors;
use graphwright::npz;
use graphwright::tensor::Tensor;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains};

const PROGRAM: &str = env!("CARGO_BIN_EXE_graphwright");

/// Every command, in an order in which each finds its files. `@` stands for a name without its extension.
const COMMANDS: [&str; 15] = [
    "optimize @.ONNXTXT -o @.ONNX --dump @.dump",
    "optimize @.ONNX -o @.2.ONNXTXT --verify --engine native --inputs @.NPZ",
    "levels @.ONNX --engine native",
    "verify @.ONNX @.2.ONNXTXT --engine native --inputs @.NPZ",
    "portable @.ONNX --fix -o @.3.onnx",
    "quantize @.ONNX -o @.4.onnx --engine native --calibration @.NPZ --save-cache @.json --tensorrt-table @.table",
    "quantize @.ONNX -o @.5.onnx --cache @.json",
    "run @.ONNX --inputs @.NPZ -o @.2.NPZ",
    "bench @.ONNX --inputs @.NPZ --rounds 2 --round-time 1",
    "inspect @.ONNX",
    "diff @.ONNX @.2.ONNXTXT",
    "explain @.ONNXTXT",
    "passes",
    "report @.ONNXTXT -o @.HTML -o @.SVG --no-verify",
    "golden @.ONNX --engine native --bless",
];

fn arguments(line: &str, name: &OsStr) -> Vec<OsString> {
    let named = |extension: &str| [name, extension.as_ref()].into_iter().collect();
    line.split(' ').map(|word| word.strip_prefix('@').map_or(word.into(), named)).collect()
}

fn command(workspace: &Workspace, line: &str, name: &OsStr) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(arguments(line, name)).current_dir(workspace.path(""));
    command
}

/// A workspace with the bundled example as `NAME.ONNXTXT`, and inputs for it as `NAME.NPZ`.
fn workspace_of(name: &OsStr) -> Workspace {
    let workspace = Workspace::new();
    let [model, inputs] = ["@.ONNXTXT", "@.NPZ"].map(|file| workspace.path("").join(&arguments(file, name)[0]));
    fs::rename(workspace.path("six.onnxtxt"), model).unwrap();
    let x = Tensor::new(&[1, 4], vec![1f32, -2.0, 3.0, 0.5]).unwrap();
    npz::write(inputs, &Tensors::from([("x".to_owned(), x)])).unwrap();
    workspace
}

#[track_caller]
fn succeeded(line: &str, output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{line}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The files of a folder, with their content.
fn contents(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.filter_map(|entry| Some((entry.file_name(), fs::read(entry.path()).ok()?))).collect()
}

fn every_command_takes(name: &OsStr) {
    let workspace = workspace_of(name);
    for line in COMMANDS {
        let json = succeeded(line, command(&workspace, line, name).arg("--json").output().unwrap());
        serde_json::from_slice::<serde_json::Value>(&json).expect(line);
    }
    let files = contents(&workspace.path(""));
    assert!(files[&arguments("@.2.ONNXTXT", name)[0]].starts_with(b"<"));
    assert!(files.contains_key(&arguments("@.snapshot", name)[0]));
}

#[test]
fn names_may_have_spaces_capitals_and_any_script() {
    every_command_takes("моя 模型 (1)".as_ref());
}

#[cfg(target_os = "linux")]
#[test]
fn names_need_not_be_unicode() {
    use std::os::unix::ffi::OsStrExt;
    every_command_takes(OsStr::from_bytes(b"mod\xe8le"));

    let workspace = with_data_file();
    for name in [b"\xe8", b"\xe9"].map(|name| OsStr::from_bytes(name)) {
        succeeded("optimize", command(&workspace, "optimize big.onnx -o @.onnx", name).output().unwrap());
    }
    assert!(workspace.path("%E8.onnx.data").exists() && workspace.path("%E9.onnx.data").exists());
}

#[test]
fn closed_pipes_fail_no_command() {
    let closed = || std::io::pipe().unwrap().1;
    let workspace = workspace_of("m".as_ref());
    let streamed = cfg!(unix).then_some("optimize @.ONNX -o /dev/stdout");
    let lines = COMMANDS.into_iter().chain(["--help"]).chain(streamed).map(|line| (line, 0));
    for (line, status) in lines.chain([("inspect absent.onnx", 2), ("nonsense", 2)]) {
        let mut command = command(&workspace, line, "m".as_ref());
        command.env("GRAPHWRIGHT_ISA", "unheard-of").stdout(closed()).stderr(closed());
        assert_eq!(command.status().unwrap().code(), Some(status), "{line}");
    }
}

#[test]
fn text_files_may_come_from_windows() {
    let workspace = workspace_of("m".as_ref());
    fs::create_dir(workspace.path("cases")).unwrap();
    workspace.write("cases/a.ONNXTXT", &format!("# golden: 1\n# level: basic\n{}", workspace.read("m.ONNXTXT")));
    workspace.run("optimize m.ONNXTXT -o cases/b.ONNX --level disable", 0);
    workspace.run("golden cases --engine native --bless", 0);
    workspace.run("quantize m.ONNXTXT -o first.onnx --engine native --calibration m.NPZ --save-cache cache.json", 0);
    workspace.run("quantize m.ONNXTXT -o first.onnx --cache cache.json", 0);

    for name in ["m.ONNXTXT", "cache.json", "cases/a.ONNXTXT", "cases/a.expected", "cases/b.snapshot"] {
        workspace.write(name, &format!("\u{feff}{}", workspace.read(name).replace('\n', "\r\n")));
    }
    workspace.write("cases/._b.ONNX", "what macOS keeps about a file");
    assert_eq!(workspace.json("golden cases --engine native", 0)["cases"].as_array().unwrap().len(), 2);
    workspace.run("quantize m.ONNXTXT -o second.onnx --cache cache.json", 0);
    assert_eq!(fs::read(workspace.path("first.onnx")).unwrap(), fs::read(workspace.path("second.onnx")).unwrap());

    let wide: Vec<u8> = workspace.read("cache.json").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(workspace.path("cache.json"), wide).unwrap();
    assert_contains(&workspace.run("quantize m.ONNXTXT -o x.onnx --cache cache.json", 2).stderr, "save it as UTF-8");
}

/// An `.npy` file of bytes.
fn npy(shape: &str, order: &str, elements: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '|u1', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), elements].concat()
}

/// A `TensorProto` of 2 by 2 bytes.
fn proto(name: &str, elements: [u8; 4]) -> Vec<u8> {
    [b"\x08\x02\x08\x02\x10\x02\x42", &[name.len() as u8][..], name.as_bytes(), b"\x4a\x04", &elements].concat()
}

fn compressed(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, array) in arrays {
        let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
        archive.start_file(format!("{name}.npy"), options).unwrap();
        archive.write_all(array).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A workspace with the models `one` and `two`, which both give 9, 18, 27 and 36 on the right inputs, and more files.
fn with_inputs(files: &[(&str, Vec<u8>)]) -> Workspace {
    let workspace = Workspace::new();
    let rest = "=> (uint8[2,2] y) <uint8[2,2] c = {1, 2, 3, 4}>";
    workspace.write("one", &format!("{HEADER} g (uint8[N,2] a) {rest} {{ y = Sub(a, c) }}"));
    workspace.write("two", &format!("{HEADER} g (uint8[N,2] b, uint8[N,2] a) {rest} {{ y = Sub(a, b) }}"));
    for (name, content) in files {
        fs::create_dir_all(workspace.path(name).parent().unwrap()).unwrap();
        fs::write(workspace.path(name), content).unwrap();
    }
    workspace
}

#[test]
fn inputs_come_in_every_usual_form() {
    let (a, b) = ([10, 20, 30, 40], [1, 2, 3, 4]);
    let workspace = with_inputs(&[
        ("packed.npz", compressed(&[("a", npy("2, 2", "True", &[10, 30, 20, 40])), ("b", npy("2, 2", "False", &b))])),
        ("photo.NPY", npy("2, 2", "False", &a)),
        ("named.pb", proto("a", a)),
        ("nameless.pb", proto("", a)),
        ("arrays/a.npy", npy("2, 2", "False", &a)),
        ("arrays/b.npy", npy("2, 2", "False", &b)),
        ("arrays/._b.npy", b"what macOS keeps about a file".into()),
        ("test_data_set_0/input_0.pb", proto("", b)),
        ("test_data_set_0/input_1.pb", proto("", a)),
        ("test_data_set_0/output_0.pb", proto("y", b)),
        ("test_data_set_1/input_0.pb", proto("a", a)),
        ("test_data_set_1/input_1.pb", proto("b", b)),
    ]);
    let alone = ["photo.NPY", "named.pb", "nameless.pb"].map(|inputs| ("one", inputs));
    let together = ["packed.npz", "arrays", "test_data_set_0", "test_data_set_1"].map(|inputs| ("two", inputs));
    for (model, inputs) in alone.into_iter().chain(together) {
        workspace.run(&format!("run {model} --inputs {inputs} -o y.npz"), 0);
        assert_eq!(npz::read(workspace.path("y.npz")).unwrap()["y"].to_i64s().unwrap(), [9, 18, 27, 36], "{inputs}");
        workspace.run(&format!("verify {model} {model} --engine native --inputs {inputs}"), 0);
    }
}

#[test]
fn calibration_takes_test_data_sets() {
    let sample = [&b"\x08\x01\x08\x04\x10\x01\x4a\x10"[..], &1f32.to_le_bytes().repeat(4)].concat();
    let names = ["zoo/test_data_set_0/input_0.pb", "zoo/test_data_set_1/input_0.pb", "zoo/more.pb", "zoo/model.onnx"];
    let workspace = with_inputs(&names.map(|name| (name, sample.clone())));
    for (folder, runs) in [("zoo", 3), ("zoo/test_data_set_1", 1)] {
        let report =
            workspace.json(&format!("quantize six.onnxtxt -o q.onnx --engine native --calibration {folder}"), 0);
        assert_eq!(report["calibration_runs"], runs);
    }
}

#[test]
fn a_wrong_input_is_told_what_was_expected() {
    let square = || npy("2, 2", "False", &[0; 4]);
    let signed = String::from_utf8_lossy(&square()[10..]).replace("u1", "i1");
    let workspace = with_inputs(&[
        ("type.npy", [&square()[..10], signed.as_bytes()].concat()),
        ("shape.npy", npy("4,", "False", &[0; 4])),
        ("name.npz", compressed(&[("arr_0", square())])),
        ("name.pb", proto("data", [0; 4])),
        ("a.npy", square()),
        ("twice/a.npy", square()),
        ("twice/other.pb", proto("a", [0; 4])),
        ("empty/notes.txt", Vec::new()),
    ]);
    for (model, inputs, message) in [
        ("one", "type.npy", "type.npy: input `a` must be uint8[N,2], but is int8[2,2]"),
        ("one", "shape.npy", "input `a` must be uint8[N,2], but is uint8[4]"),
        ("one", "name.npz", "no input `arr_0`; it needs `a` (uint8[N,2])"),
        ("one", "name.pb", "no input `data`; it needs `a` (uint8[N,2])"),
        ("two", "shape.npy", "no input `shape`; it needs `b` (uint8[N,2]), `a` (uint8[N,2])"),
        ("two", "a.npy", "input `b` is missing"),
        ("two", "twice", "two files hold the input `a`"),
        ("two", "empty", ".npy or .pb file"),
    ] {
        for command in ["run", "bench", "levels", &format!("verify {model}")] {
            assert_contains(&workspace.run(&format!("{command} {model} --inputs {inputs}"), 2).stderr, message);
        }
    }
}

/// A workspace with `big.onnx`, a matrix product whose weight is in `big.onnx.data`, and with `x.npz` for it.
fn with_data_file() -> Workspace {
    let workspace = Workspace::new();
    fs::write(workspace.path("w.bin"), 0.5f32.to_le_bytes().repeat(4096)).unwrap();
    let weight = r#"float[1,4096] w = ["location": "w.bin"]"#;
    let nodes = "copy = Identity(x) y = MatMul(copy, w)";
    workspace.write("big.onnxtxt", &format!("{HEADER} g (float[1,1] x) => (float[1,4096] y) <{weight}> {{ {nodes} }}"));
    workspace.run("optimize big.onnxtxt -o big.onnx --level disable", 0);
    let x = Tensor::new(&[1, 1], vec![2f32]).unwrap();
    npz::write(workspace.path("x.npz"), &Tensors::from([("x".to_owned(), x)])).unwrap();
    workspace
}

/// A limit on the size of files stands in for a full disk. Unless its signal is ignored, it kills in mid-write.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_or_a_kill_leaves_every_earlier_file_whole() {
    let workspace = with_data_file();
    let quantize = "quantize big.onnx -o q.onnx --engine native --calibration x.npz";
    let earlier =
        ["y.npz", "cache.json", "table", "page.html", "text.onnxtxt", "q.onnx", "other.onnx", "other.onnx.data"];
    earlier.iter().for_each(|name| workspace.write(name, "earlier"));
    workspace.write("0-start.txt", "earlier");
    workspace.write("big.snapshot", "# golden: 1\n");
    let before = contents(&workspace.path(""));
    // With four blocks, the model is written and its data file is cut short.
    for (blocks, line) in [
        (4, "optimize big.onnx -o big.onnx"),
        (0, "optimize big.onnx -o big.onnx"),
        (4, "optimize big.onnx -o other.onnx"),
        (4, "optimize big.onnx -o new.onnx"),
        (4, "optimize big.onnx -o text.onnxtxt"),
        (0, "optimize big.onnx -o new.onnx --dump ."),
        (4, "run big.onnx -o y.npz"),
        (4, "report big.onnx -o page.html --no-verify"),
        (0, "golden big.onnx --engine native --bless"),
        (4, quantize),
        (4, &format!("{quantize} --save-cache cache.json")),
        (0, &format!("{quantize} --tensorrt-table table")),
    ] {
        for (trap, is_killed) in [("trap '' XFSZ", false), ("ulimit -c 0", true)] {
            let script = format!("{trap}; ulimit -f {blocks}; exec \"$0\" {line}");
            let ended =
                Command::new("sh").args(["-c", &script, PROGRAM]).current_dir(workspace.path("")).output().unwrap();
            let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
            assert!(!ended.status.success() && ended.status.code().is_none() == is_killed, "{line}: {said}");
            assert!(is_killed || said.contains("File too large"), "{line}: {said}");
            let mut after = contents(&workspace.path(""));
            // Where a file cannot be written without a name, a kill leaves that name behind.
            after.retain(|name, _| {
                !(is_killed
                    && name.to_string_lossy().ends_with(".tmp")
                    && fs::remove_file(workspace.path("").join(name)).is_ok())
            });
            assert!(after == before, "{line} changed the folder to {:?}", after.keys());
        }
    }
}

#[test]
fn only_a_model_may_take_the_place_of_the_input() {
    let workspace = with_data_file();
    let before = contents(&workspace.path(""));
    let quantize = "quantize big.onnx -o q.onnx --engine native --calibration x.npz";
    for target in ["big.onnx", "./big.onnx.data"] {
        for line in ["run big.onnx -o", &format!("{quantize} --save-cache"), &format!("{quantize} --tensorrt-table")] {
            assert_contains(&workspace.run(&format!("{line} {target}"), 2).stderr, "the model or its data file");
        }
    }
    assert_contains(&workspace.run("optimize big.onnx -o big.onnx.data", 2).stderr, "the input's data file");
    assert!(contents(&workspace.path("")) == before);

    workspace.run("optimize big.onnx -o big.onnx", 0);
    assert!(contents(&workspace.path("")).keys().eq(before.keys()));
    workspace.run("verify big.onnxtxt big.onnx --engine native", 0);
    workspace.run("diff big.onnxtxt big.onnx", 1);
}

#[test]
fn no_output_takes_the_place_of_another_model_or_its_data() {
    let workspace = with_data_file();
    let before = contents(&workspace.path(""));
    for (line, message) in [
        ("run six.onnxtxt -o big.onnx", "this is a model"),
        ("run six.onnxtxt -o big.onnx.data", "this is the data file of"),
        ("optimize six.onnxtxt -o w.bin", "this is the data file of"),
        ("quantize big.onnx -o q.onnx --calibration x.npz --save-cache ./q.onnx", "two outputs"),
    ] {
        assert_contains(&workspace.run(line, 2).stderr, message);
    }
    assert!(contents(&workspace.path("")) == before);
}

#[cfg(unix)]
#[test]
fn an_output_that_is_a_link_leaves_what_it_led_to() {
    type Link = fn(std::path::PathBuf, std::path::PathBuf) -> std::io::Result<()>;
    for link in [std::os::unix::fs::symlink as Link, fs::hard_link] {
        let workspace = with_data_file();
        // The model that stays reads the very data file that the output would take.
        fs::rename(workspace.path("big.onnx"), workspace.path("kept.onnx")).unwrap();
        link(workspace.path("kept.onnx"), workspace.path("big.onnx")).unwrap();
        let before = contents(&workspace.path(""));
        workspace.run("optimize big.onnx -o big.onnx --fp16 --engine native", 0);
        let after = contents(&workspace.path(""));
        assert!(before.iter().all(|(name, content)| (after[name] == *content) == (name != "big.onnx")));
    }
}

#[cfg(unix)]
#[test]
fn a_stream_gets_the_data_alone_and_never_spoils_a_file() {
    let workspace = with_data_file();
    let shell = |line: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("\"$0\" {line}"), PROGRAM]).current_dir(workspace.path("")).output().unwrap()
    };
    let quantize = "quantize big.onnx --engine native --calibration x.npz";
    for (line, file) in [
        ("optimize six.onnxtxt --level extended -o", "a.onnx"),
        ("optimize six.onnxtxt --json -o", "a.onnxtxt"),
        ("portable six.onnxtxt --fix -o", "a.onnx"),
        ("run six.onnxtxt -o", "a.npz"),
        ("report six.onnxtxt --no-verify -o", "a.dot"),
        (&format!("{quantize} -o q.onnx --save-cache"), "a.json"),
        (&format!("{quantize} -o q.onnx --tensorrt-table"), "a.table"),
    ] {
        succeeded(line, shell(&format!("{line} {file}")));
        let expected = fs::read(workspace.path(file)).unwrap();
        fs::remove_file(workspace.path(file)).unwrap();
        std::os::unix::fs::symlink("/dev/stdout", workspace.path(file)).unwrap();
        assert!(succeeded(line, shell(&format!("{line} {file}"))) == expected, "{line}");
        succeeded(line, shell(&format!("{line} {file} > both 2>&1")));
        assert!(fs::read(workspace.path("both")).unwrap() == expected, "{line}");
        fs::remove_file(workspace.path(file)).unwrap();
    }

    let before = contents(&workspace.path(""));
    for target in ["/dev/stdout >> big.onnx", "/dev/fd/3 3< big.onnx.data", "/dev/stdin < six.onnxtxt"] {
        assert_eq!(shell(&format!("optimize six.onnxtxt -o {target}")).status.code(), Some(2), "{target}");
    }
    assert!(contents(&workspace.path("")) == before);
}

#[cfg(unix)]
#[test]
fn data_files_follow_the_links_of_a_hub_cache_and_no_others() {
    use std::os::unix::fs::symlink;
    let workspace = with_data_file();
    let snapshot = "hub/snapshots/abc/onnx";
    [snapshot, "hub/blobs"].iter().for_each(|folder| fs::create_dir_all(workspace.path(folder)).unwrap());
    for (name, blob) in [("big.onnx", "1111"), ("big.onnx.data", "2222")] {
        fs::copy(workspace.path(name), workspace.path(&format!("hub/blobs/{blob}"))).unwrap();
        symlink(format!("../../../blobs/{blob}"), workspace.path(&format!("{snapshot}/{name}"))).unwrap();
    }
    let blobs = contents(&workspace.path("hub/blobs"));
    workspace.run(&format!("optimize {snapshot}/big.onnx -o {snapshot}/big.onnx --verify --engine native"), 0);
    assert!(contents(&workspace.path("hub/blobs")) == blobs);

    let data = workspace.path(&format!("{snapshot}/big.onnx.data"));
    fs::remove_file(&data).unwrap();
    symlink(workspace.path("big.onnx.data"), &data).unwrap();
    assert_contains(
        &workspace.run(&format!("inspect {snapshot}/big.onnx"), 2).stderr,
        "leads outside the model's folder",
    );
}
