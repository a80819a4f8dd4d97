//! ONNX Runtime lives in worker processes, whose crashes are errors and which never outlive their caller.

use graphwright::Error;
use graphwright::check::{Engine, SessionOptions, Tensors};
use graphwright::npz;
use graphwright::tensor::Tensor;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, model, require};

const DIVISION: &str = "g (int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }";

fn operands(a: i32, b: i32) -> Tensors {
    Tensors::from([("a".to_owned(), Tensor::vector([a])), ("b".to_owned(), Tensor::vector([b]))])
}

/// Only x86 traps on a quotient that does not fit.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_crash_is_an_error_and_the_session_lives_on() {
    require(&[Engine::Ort]);
    let mut session = Engine::Ort.load(&model(DIVISION), &SessionOptions::default()).unwrap();
    let error = session.run(&operands(i32::MIN, -1)).unwrap_err();
    assert!(matches!(error.root(), Error::Crashed(_)), "{error}");
    assert_eq!(session.run(&operands(12, 4)).unwrap()["y"], Tensor::vector([3]));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_crash_ends_a_command_with_a_message() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    workspace.write("m.onnxtxt", &format!("{HEADER} {DIVISION}"));
    npz::write(workspace.path("in.npz"), &operands(i32::MIN, -1)).unwrap();
    for line in ["run m.onnxtxt --engine ort", "bench m.onnxtxt --engine ort", "verify m.onnxtxt m.onnxtxt"] {
        let ended = workspace.run(&format!("{line} --inputs in.npz"), 2);
        assert_contains(&ended.stderr, "ONNX Runtime crashed while running the model (SIGFPE");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_has_telemetry_off_and_ends_with_its_caller() {
    use std::fs;
    use std::process::Command;
    use std::time::Duration;

    fn until<T>(mut look: impl FnMut() -> Option<T>) -> T {
        let mut looks = std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(10))).take(30_000);
        looks.find_map(|()| look()).expect("it never happened")
    }
    // The fields after the program's name: the state, then the parent, and later the ticks spent.
    let status = |pid: &str| -> Option<Vec<String>> {
        let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        Some(line.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect())
    };

    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    let body = "b (int64 i, bool go, float[1] v) => (bool on, float[1] w) { on = Identity(go) w = Sin(v) }";
    let graph =
        format!(r#"g (float[1] x) => (float[1] y) <bool yes = {{1}}> {{ y = Loop("", yes, x) <body = {body}> }}"#);
    workspace.write("endless.onnxtxt", &format!("{HEADER} {graph}"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_graphwright"));
    command.args(["run", "endless.onnxtxt", "--engine", "ort", "--threads", "1"]).current_dir(workspace.path(""));
    let mut caller = command.env_remove("ORT_DISABLE_TELEMETRY").spawn().unwrap();

    let is_busy_worker = |pid: &String| {
        status(pid)
            .is_some_and(|fields| fields[1] == caller.id().to_string() && fields[11].parse::<u32>().unwrap() > 50)
    };
    let pids = || fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let worker = until(|| pids().find(is_busy_worker));
    let environment = fs::read(format!("/proc/{worker}/environ"));
    caller.kill().unwrap();
    caller.wait().unwrap();
    until(|| status(&worker).is_none_or(|fields| fields[0] == "Z").then_some(()));
    assert!(environment.unwrap().split(|&byte| byte == 0).any(|entry| entry == b"ORT_DISABLE_TELEMETRY=1"));
}
