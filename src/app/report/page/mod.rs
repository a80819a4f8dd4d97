//! An optimization as a page to explore, or as a picture.
//!
//! Each level is cut into *scenes*: small pictures of a fold or a change, before and after. All of them are laid out
//! here, so the page's scripts (in `assets/`) only draw, and draw one scene at a time however large the model is.

mod cards;
mod dot;
mod figure;
mod folds;
mod groups;
mod histories;
mod html;
mod item;
mod layout;
mod level;
mod lineage;
mod regions;
mod rows;
mod scene;
mod sizes;
mod steps;
mod summary;
mod svg;
mod times;

use std::path::Path;

use serde::Serialize;

use self::cards::ModelState;
use self::folds::Folds;
use self::level::LevelView;
use self::scene::SceneContext;
use self::summary::LevelSummary;
pub(crate) use self::summary::{PageReport, WrittenFile};
use self::times::Timings;
use crate::check::{self, LevelsOptions, VerifyOptions};
use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::Model;
use crate::passes::{Level, Options};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Html,
    Svg,
    Dot,
}

impl Format {
    /// The format that a file's name asks for.
    pub(crate) fn of(path: &Path) -> Result<Format> {
        match path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase().as_str() {
            "html" | "htm" => Ok(Format::Html),
            "svg" => Ok(Format::Svg),
            "dot" | "gv" => Ok(Format::Dot),
            _ => Err(Error::Usage("the name must end in .html, .svg or .dot, which chooses the format".into())),
        }
    }
}

/// One model at all four levels.
pub(crate) struct Page {
    name: String,
    original: Model,
    scene_context: SceneContext,
    views: Vec<LevelView>,
    summaries: Vec<LevelSummary>,
    passes: Options,
    timings: Timings,
}

impl Page {
    /// Optimizes and checks a model at each level.
    pub(crate) fn of(name: String, original: Model, options: &LevelsOptions) -> Result<Page> {
        let (mut scene_context, mut views, facts) = (SceneContext::default(), Vec::new(), Facts::of(&original));
        let (state, folds) = (ModelState { model: &original, facts: &facts }, Folds::of(&original));
        let outcomes = check::levels_with(&original, options, |model, passes| {
            views.push(LevelView::record(&mut scene_context, state, &folds, model, passes)?);
            Ok(())
        })?;
        let summaries =
            outcomes.into_iter().zip(&views).map(|(outcome, view)| LevelSummary::of(outcome, view)).collect();
        let (passes, timings) = (options.passes.clone(), Timings::default());
        Ok(Page { name, original, scene_context, views, summaries, passes, timings })
    }

    /// Times each node, before and at each level. If a model does not run, the page says why.
    pub(crate) fn measure(&mut self, options: &VerifyOptions) -> Result<()> {
        self.timings = Timings::of(&self.original, &self.views, options)?;
        Ok(())
    }

    pub(crate) fn summaries(&self) -> &[LevelSummary] {
        &self.summaries
    }

    /// A picture shows `level`, and the page opens at it.
    pub(crate) fn render(&self, format: Format, level: Level) -> Result<String> {
        match format {
            Format::Html => html::render(self, level),
            Format::Svg => Ok(svg::Svg { page: self, level }.to_string()),
            Format::Dot => Ok(dot::Dot { page: self, level }.to_string()),
        }
    }

    fn title(&self, level: Level) -> String {
        let (before, after) = (check::Census::of(&self.original).nodes, self.summaries[level as usize].nodes());
        format!("{} at level {level}: {before} → {after} nodes", self.name)
    }
}
