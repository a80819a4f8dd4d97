//! The program, as a user runs it.

use std::process::{Command, Stdio};

use graphwright::check::{Census, Engine, Tensors};
use graphwright::npz;
use graphwright::tensor::Tensor;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{HEADER, assert_contains, in_repository, require};

/// A folder that holds the bundled example as `six.onnxtxt`.
pub struct Workspace {
    folder: TempDir,
    has_ort: bool,
}

pub struct Ended {
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    pub fn new() -> Workspace {
        let folder = TempDir::new().unwrap();
        std::fs::copy(in_repository("examples/six_nodes.onnxtxt"), folder.path().join("six.onnxtxt")).unwrap();
        Workspace { folder, has_ort: true }
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphwright"));
        command.args(arguments).current_dir(self.folder.path());
        if !self.has_ort {
            command.env("ORT_DYLIB_PATH", self.path("absent.so"));
        }
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> Ended {
        self.run_words(arguments.split(' '), status)
    }

    /// As [`Workspace::run`], for arguments that may hold spaces.
    #[track_caller]
    pub fn run_words<'a>(&self, arguments: impl IntoIterator<Item = &'a str>, status: i32) -> Ended {
        let mut command = self.command(arguments);
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
        Ended { stdout, stderr }
    }

    #[track_caller]
    pub fn json(&self, arguments: &str, status: i32) -> Value {
        let report: Value = serde_json::from_str(&self.run(&format!("{arguments} --json"), status).stdout).unwrap();
        assert_eq!(report["version"], 1);
        report
    }
}

#[test]
fn levels_match_onnx_runtimes_on_the_example() {
    require(&[Engine::Ort]);
    let report = Workspace::new().json("levels six.onnxtxt --ort", 0);
    let levels = report["levels"].as_array().unwrap();
    assert_eq!(levels.iter().map(|level| &level["nodes"]).collect::<Vec<_>>(), [6, 3, 2, 2]);
    assert_eq!(levels[1]["operators"], json!({"Gemm": 1, "Mul": 1, "Relu": 1}));
    assert_eq!(levels[2]["vanished"], json!({"Gemm": 1, "Relu": 1}));
    assert_eq!(levels[2]["appeared"], json!({"com.microsoft.FusedGemm": 1}));
    for level in levels {
        assert_eq!(level["operators"], level["ort"]["operators"]);
        assert_eq!([&level["verification"]["verdict"], &level["verification"]["engine"]], ["same", "ort"]);
    }
}

#[test]
fn without_onnx_runtime_only_asking_for_it_fails() {
    let workspace = Workspace { has_ort: false, ..Workspace::new() };
    assert_ne!(workspace.json("levels six.onnxtxt", 0)["levels"][3]["verification"]["engine"], "ort");
    for arguments in ["levels six.onnxtxt --ort", "run six.onnxtxt --engine ort"] {
        let message = workspace.run(arguments, 2).stderr;
        assert_contains(&message, "pip install onnxruntime");
        assert_eq!(message.lines().count(), 1);
    }
}

#[test]
fn optimize_obeys_the_level_and_the_choice_of_passes() {
    let workspace = Workspace::new();
    for (flags, nodes) in
        [("", 3), (" --level ORT_ENABLE_ALL", 2), (" --passes matmul-add", 5), (" --skip matmul-add", 4)]
    {
        let report = workspace.json(&format!("optimize six.onnxtxt -o out.onnx{flags}"), 0);
        assert_eq!(Census::of(&graphwright::load(workspace.path("out.onnx")).unwrap()).nodes, nodes, "{flags}");
        assert_eq!(report["after"]["nodes"], nodes);
    }
    assert_contains(&workspace.run("optimize six.onnxtxt -o out.onnx --skip matmul-ad", 2).stderr, "matmul-add");
}

#[test]
fn optimize_writes_nothing_unless_it_can_verify() {
    let workspace = Workspace::new();
    workspace.write("blank.onnxtxt", &format!("{HEADER} g (float[9] x) => (float[9] y) {{ y = Sub(x, x) }}"));
    workspace.write("out.onnx", "earlier");
    assert_contains(&workspace.run("optimize blank.onnxtxt -o out.onnx --verify", 2).stdout, "no verdict");
    assert_eq!(workspace.read("out.onnx"), "earlier");
    assert_contains(&workspace.run("optimize six.onnxtxt -o out.onnx --verify", 0).stdout, "Wrote out.onnx");
}

#[test]
fn verify_answers_with_its_exit_status() {
    let workspace = Workspace::new();
    workspace.write("off.onnxtxt", &workspace.read("six.onnxtxt").replace("{2, 0.5, 1.5}", "{2.1, 0.525, 1.575}"));
    assert_contains(&workspace.run("verify six.onnxtxt six.onnxtxt", 0).stdout, "Tolerance 1.0e-4 for float: ");
    assert_eq!(workspace.json("verify six.onnxtxt off.onnxtxt", 1)["verdict"], "different");
    workspace.run("verify six.onnxtxt off.onnxtxt --tolerance 0.06", 0);
    assert_eq!(
        workspace.json("verify six.onnxtxt six.onnxtxt --dim N=9", 0)["trials"][0]["shapes"]["x"],
        json!([9, 4])
    );
}

#[test]
fn run_computes_the_example_on_every_engine() {
    require(&Engine::ALL);
    let workspace = Workspace::new();
    let x = Tensor::new(&[1, 4], vec![1f32, 2.0, 0.0, 0.0]).unwrap();
    npz::write(workspace.path("in.npz"), &Tensors::from([("x".to_owned(), x)])).unwrap();
    for engine in ["native", "ort", "tract"] {
        workspace.run(&format!("run six.onnxtxt --inputs in.npz -o {engine}.npz --engine {engine} --repeat 3"), 0);
        let y = npz::read(workspace.path(&format!("{engine}.npz"))).unwrap()["y"].to_array::<f32>().unwrap();
        assert!((y - ndarray::array![[1.7, 0.725, 0.0]]).iter().all(|error| error.abs() < 1e-6), "{engine}");
    }
}

#[test]
fn bad_input_is_named_and_exits_2() {
    let workspace = Workspace::new();
    npz::write(workspace.path("wide.npz"), &Tensors::from([("x".to_owned(), Tensor::vector([1f64]))])).unwrap();
    workspace.write("page.onnx", "<!DOCTYPE html><html></html>");
    for (arguments, cause) in [
        ("run six.onnxtxt --inputs wide.npz", "wide.npz: input `x` must be float[N,4], but is double[1]"),
        ("verify six.onnxtxt absent.onnx", "absent.onnx"),
        ("verify six.onnxtxt six.onnxtxt --dim M=2", "no dimension `M`"),
        ("levels page.onnx", "page.onnx"),
        ("optimize six.onnxtxt -o out.onnx --seed 1", "--verify"),
        ("golden .. --engine nothing", "unknown engine"),
    ] {
        assert_contains(&workspace.run(arguments, 2).stderr, cause);
    }
}

#[test]
fn text_models_may_have_any_line_ends() {
    let workspace = Workspace::new();
    let text = workspace.read("six.onnxtxt");
    for line_end in ["\r\n", "\r"] {
        workspace.write("saved.onnxtxt", &format!("\u{feff}{}", text.replace('\n', line_end)));
        assert_eq!(workspace.json("optimize saved.onnxtxt -o out.onnx", 0)["before"]["nodes"], 6);
    }
}

#[test]
fn passes_lists_every_pass() {
    let workspace = Workspace::new();
    assert_eq!(workspace.json("passes", 0)["passes"].as_array().unwrap().len(), graphwright::passes::all().count());
    assert_eq!(workspace.json("passes matmul-add", 0)["passes"][0]["level"], "basic");
}

#[test]
fn golden_fails_until_a_case_is_blessed() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    workspace.write("six.onnxtxt", &format!("# golden: 1\n# level: extended\n{}", workspace.read("six.onnxtxt")));
    assert_contains(&workspace.run("golden .", 1).stdout, "none is stored yet");
    assert_contains(&workspace.run("golden . --bless", 0).stdout, "(blessed)");
    assert_contains(&workspace.read("six.expected"), "FusedGemm");
    assert_contains(&workspace.run("golden six.onnxtxt", 0).stdout, "1 of 1 case passed");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Workspace::new().command("passes".split(' ')).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]));
}

#[test]
fn bench_compares_like_with_like() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    workspace
        .write("a.onnxtxt", &format!("{HEADER} g (float[N,4] x) => (float[N,4] y) {{ a = Identity(x) y = Relu(a) }}"));
    workspace.write("b.onnxtxt", &format!("{HEADER} g (float[M,4] x) => (float[M,4] y) {{ y = Relu(x) }}"));
    let flags = "--level basic --engine native,ort --batch 1,3 --rounds 2 --round-time 0 --profile";
    let report = workspace.json(&format!("bench a.onnxtxt b.onnxtxt {flags}"), 0);
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(rows.len(), 16);
    for row in rows {
        let (is_first, is_baseline) = (row["model"] == "a.onnxtxt", row["level"] == "disable");
        assert_eq!(row["threads"], 1);
        assert_eq!(row["nodes"], if is_first && is_baseline { 2 } else { 1 });
        assert_eq!(row["against_disable"].is_null(), is_baseline);
        assert_eq!(row["against_first_model"].is_null(), is_first);
        assert_eq!(row["profile"].is_array(), row["engine"] == "native" && !is_baseline);
    }
    assert_eq!([&rows[0]["batch"], &rows[1]["batch"]], [1, 3]);

    workspace.write("fixed.onnxtxt", &format!("{HEADER} g (float[2,4] x) => (float[2,4] y) {{ y = Relu(x) }}"));
    assert_contains(&workspace.run("bench fixed.onnxtxt --batch 3", 2).stderr, "fixed at 2");
}

#[test]
fn optimize_converts_and_checks_the_conversion() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    let graph = "g (float[2,4] x) => (float[2,2,2] y) <int64[3] t = {2, 2, 2}> { r = Relu(x) y = Reshape(r, t) }";
    workspace.write("fixed.onnxtxt", &format!("{HEADER} {graph}"));
    let labels = "--metadata url=a=b --denote x@0=DATA_BATCH";
    let report = workspace.json(&format!("optimize fixed.onnxtxt -o free.onnx --dynamic-batch N {labels}"), 0);
    assert_eq!(report["batches_checked"], json!([1, 3]));
    workspace.run("optimize free.onnx -o five.onnxtxt --dim DATA_BATCH=5 --verify", 0);
    assert_contains(&workspace.read("five.onnxtxt"), "float[5,2,2] y");
    assert_contains(&workspace.read("five.onnxtxt"), r#""url": "a=b""#);

    let report = workspace.json("optimize six.onnxtxt -o half.onnx --fp16 --fp16-interface --verify", 0);
    assert_eq!([&report["fp16"]["casts"], &report["verification"]["verdict"]], [&json!(0), &json!("same")]);

    let summed = "g (float[2,4] x) => (float[2,4] y) { m = ReduceMean <axes = [0]> (x) y = Sub(x, m) }";
    workspace.write("summed.onnxtxt", &format!("{HEADER} {summed}"));
    assert_contains(
        &workspace.run("optimize summed.onnxtxt -o no.onnx --dynamic-batch N", 1).stdout,
        "cannot be made dynamic",
    );
    assert!(!workspace.path("no.onnx").exists());
}
