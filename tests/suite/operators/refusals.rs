//! The drawn calls that one side refuses. Any other error fails its test.

/// A part of the call, and a part of the error.
type Refusal = (&'static str, &'static str);

/// Where runtimes disagree on a result, folding it would take a side.
pub const OURS: &[Refusal] = &[
    ("Conv <auto_pad=\"SAME_", "the padding would be negative"),
    ("ConvTranspose <auto_pad=\"SAME_", "the shape of output 0 cannot be determined"),
    ("dilations=[2], auto_pad=\"SAME_", "runtimes differ on how many windows fit"),
    ("auto_pad=\"VALID\", ceil_mode=1", "runtimes differ on how many windows fit"),
    ("GridSample <mode=\"cubic\", padding_mode=\"border\"", "runtimes differ on cubic sampling"),
];

pub const ONNX_RUNTIME: &[Refusal] = &[
    ("Tan ; double", "Could not find an implementation"),
    ("Erf ; double", "Could not find an implementation"),
    ("Relu ; int64", "Could not find an implementation"),
    ("Resize <mode=\"linear\", antialias=0, exclude_outside=1", "exclude_outside can be set to 1 when"),
];

/// Holds errors against a list of refusals, and the list against the errors.
pub struct Refusals {
    listed: &'static [Refusal],
    unmet: Vec<Refusal>,
    pub unlisted: Vec<String>,
}

impl Refusals {
    pub fn new(listed: &'static [Refusal]) -> Refusals {
        Refusals { listed, unmet: listed.to_vec(), unlisted: Vec::new() }
    }

    /// The result of a call, or `None` if it was refused.
    pub fn sift<T>(&mut self, line: &str, result: graphwright::Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error.to_string(),
        };
        match self.listed.iter().find(|(call, part)| line.contains(call) && error.contains(part)) {
            Some(met) => self.unmet.retain(|refusal| refusal != met),
            None => self.unlisted.push(format!("{line}\n  is refused: {error}")),
        }
        None
    }

    /// The errors that are not listed, and the entries that no call needed.
    pub fn faults(self) -> impl Iterator<Item = String> {
        let stale = self.unmet.into_iter().map(|refusal| format!("{refusal:?} is no longer refused"));
        self.unlisted.into_iter().chain(stale)
    }
}
