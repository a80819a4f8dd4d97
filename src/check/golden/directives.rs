//! The `# key: value` lines that open a golden case.

use std::str::FromStr;

use super::counts::Waiver;
use crate::error::{Context, Result, ensure, invalid, unsupported};
use crate::inputs::InputOptions;
use crate::passes::{self, Level};
use crate::rewrite::choices::Choices;
use crate::runtimes::Engine;

pub(super) const VERSION: &str = "1";

const KEYS: &str = "golden, passes, choose, level, target, opset, skip, options, declines, unchanged, fires, dims, shape, \
    input, range, seed, tolerance, ort-count, no-ort, no-tract, no-proof";

/// What a case asks for.
#[derive(Clone, Debug, Default)]
pub(super) struct Directives {
    pub(super) level: Option<Level>,
    /// The opset that the model is converted to before the passes run.
    pub(super) opset: Option<i64>,
    pub(super) options: passes::Options,
    pub(super) inputs: InputOptions,
    pub(super) tolerance: Option<f64>,
    /// Each must be part of a recorded reason for a refusal.
    pub(super) declines: Vec<String>,
    pub(super) unchanged: bool,
    pub(super) fires: bool,
    pub(super) ort_count: Option<Waiver>,
    /// The oracles that are stated not to run the case correctly.
    pub(super) excused: Vec<Engine>,
    /// Whether a rule is stated to rely on something that the graph does not show, so that it is refuted.
    pub(super) is_refuted: bool,
}

impl Directives {
    pub(super) fn parse(text: &str) -> Result<Directives> {
        let header =
            text.lines().map(str::trim).enumerate().take_while(|(_, line)| line.is_empty() || line.starts_with('#'));
        let (mut directives, mut has_version) = (Directives::default(), false);
        for (number, line) in header {
            let Some((key, value)) = line.trim_start_matches('#').trim_start().split_once(':') else { continue };
            if key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-' || byte == b'_') {
                has_version |= key == "golden";
                directives.apply(key, value.trim(), number).context(|| format!("line {}", number + 1))?;
            }
        }
        ensure!(has_version, "a golden case starts with `# golden: {VERSION}`");
        Ok(directives)
    }

    fn apply(&mut self, key: &str, value: &str, line: usize) -> Result<()> {
        ensure!(!value.is_empty(), "`{key}` needs a value, or a reason");
        match key {
            "golden" if value == VERSION => {}
            "golden" => return Err(unsupported!("the case is in format {value}; this version reads format {VERSION}")),
            "passes" => self.options.only.extend(words(value).map(str::to_owned)),
            "skip" => self.options.skip.extend(words(value).map(str::to_owned)),
            "choose" => {
                let (pass, form) = assignment(value)?;
                self.options.choices = Choices::everywhere(&pass, form.trim());
            }
            "level" => self.level = Some(value.parse()?),
            "target" => self.options.target = value.parse()?,
            "opset" => (self.opset, self.options.uncommon_operators) = (Some(number(value)?), true),
            "options" => words(value).try_for_each(|option| self.set_option(option))?,
            "declines" => self.declines.push(value.to_owned()),
            "unchanged" => self.unchanged = true,
            "fires" if value == "yes" => self.fires = true,
            "fires" => return Err(invalid!("`fires` takes only `yes`; see `declines` and `unchanged`")),
            "dims" => {
                for pair in words(value) {
                    let (name, size) = assignment(pair)?;
                    self.inputs.dims.insert(name, number(size)?);
                }
            }
            "input" => {
                let (name, values) = assignment(value)?;
                self.inputs.values.insert(name, words(values).map(number).collect::<Result<_>>()?);
            }
            "range" => {
                let (name, range) = assignment(value)?;
                let (least, most) = range.split_once("..").ok_or_else(|| invalid!("expected LEAST..MOST"))?;
                self.inputs.ranges.insert(name, number(least)?..=number(most)?);
            }
            "shape" => {
                let (name, shape) = assignment(value)?;
                self.inputs.shapes.insert(name, shape.split('x').map(number).collect::<Result<_>>()?);
            }
            "seed" => self.inputs.seed = number(value)?,
            "tolerance" => {
                let limit = number(value)?;
                ensure!((0.0..f64::INFINITY).contains(&limit), "a tolerance is a number from 0 up");
                self.tolerance = Some(limit);
            }
            "ort-count" => self.ort_count = Some(Waiver::parse(value, line)),
            "no-ort" => self.excused.push(Engine::Ort),
            "no-proof" => self.is_refuted = true,
            "no-tract" => self.excused.push(Engine::Tract),
            _ => {
                return Err(invalid!(
                    "unknown directive `{key}`; start a comment with a capital, or use one of: {KEYS}"
                ));
            }
        }
        Ok(())
    }

    fn set_option(&mut self, option: &str) -> Result<()> {
        match option.split_once('=') {
            None if option == "exact" => self.options.exact_only = true,
            None if option == "binary-masks" => self.options.binary_masks = true,
            None if option == "nonempty-inputs" => self.options.nonempty_inputs = true,
            None if option == "freeze-initializers" => self.options.freeze_initializers = true,
            Some(("growth-budget", bytes)) => self.options.growth_budget = Some(number(bytes)?),
            Some(("block-size", size)) => self.options.block_size = Some(number(size)?),
            _ => return Err(invalid!("unknown option `{option}`")),
        }
        Ok(())
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '\t', ',']).filter(|word| !word.is_empty())
}

fn assignment(text: &str) -> Result<(String, &str)> {
    let (name, value) = text.split_once('=').ok_or_else(|| invalid!("expected NAME=VALUE, found `{text}`"))?;
    Ok((name.trim().to_owned(), value))
}

fn number<T: FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| invalid!("`{}` is not a valid number here", text.trim()))
}
