//! Running a script against a page in headless Chromium.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];

/// Without these, Chromium calls home when it starts.
const QUIET: [&str; 6] = [
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

fn chromium() -> PathBuf {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut on_path = std::env::split_paths(&folders).flat_map(|folder| NAMES.map(|name| folder.join(name)));
    let found = std::env::var_os("CHROMIUM").filter(|path| !path.is_empty()).map(PathBuf::from);
    let found = found.or_else(|| on_path.find(|path| path.is_file()));
    found.expect("the page's tests need Chromium: run them with scripts/test, or set CHROMIUM to its path")
}

/// Chromium refuses to start its sandbox as root. A folder that this process has just made tells who it is.
#[cfg(unix)]
fn is_root(own_folder: &Path) -> bool {
    std::os::unix::fs::MetadataExt::uid(&own_folder.metadata().unwrap()) == 0
}

#[cfg(not(unix))]
fn is_root(_: &Path) -> bool {
    false
}

/// Opens a copy of the page and calls a function of `scenarios.js` in it. Anything on the console is a failure.
pub fn drive(page: &str, call: &str) -> Result<(), String> {
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("page.html");
    let scenarios = [include_str!("actions.js"), include_str!("scenarios.js")].concat();
    let script = format!(
        "<script>(async () => {{\n{scenarios}\nawait {call};\ndocument.body.dataset.ended = 'well';\n}})()</script>"
    );
    std::fs::write(&copy, page.replace("</body>", &format!("{script}</body>"))).unwrap();

    let program = chromium();
    let output = Command::new(&program)
        .args(["--headless", "--disable-gpu", "--window-size=1400,900", "--enable-logging=stderr", "--dump-dom"])
        // The script waits for the history, and changes it faster than a person could.
        .args(["--virtual-time-budget=600000", "--disable-ipc-flooding-protection"])
        .args(QUIET)
        .args(is_root(folder.path()).then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(&copy)
        .output()
        .unwrap_or_else(|error| panic!("{} does not start: {error}", program.display()));

    let [dom, log] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let console: Vec<&str> = log.lines().filter(|line| line.contains(":CONSOLE")).collect();
    if !console.is_empty() {
        return Err(console.join("\n"));
    }
    if dom.contains(r#" data-ended="well""#) { Ok(()) } else { Err(format!("the script did not end:\n{log}")) }
}
