//! The page: its markup, styles, scripts and data in one file.

use serde::Serialize;

use super::Page;
use super::cards::Cards;
use super::figure::{self, Figure};
use super::layout::{BOX_HEIGHT, BOX_WIDTH};
use super::level::LevelView;
use super::summary::{LevelSummary, Wording};
use super::times::Timings;
use crate::error::{Result, invalid};
use crate::ir::census::Census;
use crate::passes::Level;
use crate::rewrite::choices::Choices;
use crate::target::Target;

const MARKUP: &str = include_str!("assets/page.html");
const STYLES: [&str; 2] = [include_str!("assets/graph.css"), include_str!("assets/page.css")];
/// They share one scope, and each uses only those before it until `main.js` starts the page.
const SCRIPTS: &[&str] = &[
    include_str!("assets/dom.js"),
    include_str!("assets/data.js"),
    include_str!("assets/stops.js"),
    include_str!("assets/stories.js"),
    include_str!("assets/measures.js"),
    include_str!("assets/viewport.js"),
    include_str!("assets/drawing.js"),
    include_str!("assets/sidebar.js"),
    include_str!("assets/summary.js"),
    include_str!("assets/details.js"),
    include_str!("assets/search.js"),
    include_str!("assets/address.js"),
    include_str!("assets/main.js"),
    include_str!("assets/controls.js"),
];

/// Rises when the embedded data changes its form.
const DATA_VERSION: u32 = 2;

#[derive(Serialize)]
struct Data<'a> {
    version: u32,
    generator: &'static str,
    model: &'a str,
    start: Level,
    target: Target,
    tuning: &'a Choices,
    /// The nodes of the original. All indices from `first_new` on are those of new nodes.
    nodes: usize,
    first_new: usize,
    timings: &'a Timings,
    #[serde(rename = "box")]
    box_size: [i32; 2],
    levels: Vec<LevelData<'a>>,
    #[serde(flatten)]
    cards: &'a Cards,
    figures: Vec<Figure>,
}

#[derive(Serialize)]
struct LevelData<'a> {
    summary: &'a LevelSummary,
    wording: Wording,
    #[serde(flatten)]
    view: &'a LevelView,
}

pub(super) fn render(page: &Page, start: Level) -> Result<String> {
    let levels = page.summaries.iter().zip(&page.views);
    let data = Data {
        version: DATA_VERSION,
        generator: concat!("graphwright ", env!("CARGO_PKG_VERSION")),
        model: &page.name,
        start,
        target: page.passes.target,
        tuning: &page.passes.choices,
        nodes: Census::of(&page.original).nodes,
        first_new: page.original.node_capacity(),
        timings: &page.timings,
        box_size: [BOX_WIDTH, BOX_HEIGHT],
        levels: levels.map(|(summary, view)| LevelData { summary, wording: summary.wording(), view }).collect(),
        cards: &page.scene_context.cards,
        figures: figure::draw(&page.scene_context.plans.iter().collect::<Vec<_>>()),
    };
    let json = serde_json::to_string(&data).map_err(|error| invalid!("the page's data cannot be written: {error}"))?;
    // Without a `<`, no name can end the element that holds the data. The data goes in last, so that no name is
    // taken for a placeholder either.
    let page = MARKUP.replacen("/* styles */", &STYLES.join("\n"), 1).replacen("/* scripts */", &SCRIPTS.join("\n"), 1);
    Ok(page.replacen("/* data */", &json.replace('<', "\\u003c"), 1))
}
