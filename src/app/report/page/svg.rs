//! One level as a picture: the whole graph if it is small, and otherwise its folds and one example of each change.

use std::fmt::{self, Display, Write};

use super::Page;
use super::cards::{Cards, Kind, keep_end, keep_start};
use super::figure::{self, Figure};
use super::layout::{BOX_HEIGHT, BOX_WIDTH};
use super::scene::Scene;
use crate::app::report::counted;
use crate::passes::Level;

const STYLES: &str = include_str!("assets/graph.css");
const MARGIN: i32 = 28;
const MIN_WIDTH: i32 = 560;
/// The room for a title, and for a caption with the words Before and After.
const TITLE_HEIGHT: i32 = 30;
const CAPTION_HEIGHT: i32 = 56;

pub(super) struct Svg<'a> {
    pub page: &'a Page,
    pub level: Level,
}

impl Svg<'_> {
    fn captioned_scenes(&self) -> Vec<(String, &Scene)> {
        let view = &self.page.views[self.level as usize];
        if let Some(whole) = &view.whole {
            return vec![("The whole graph".into(), whole)];
        }
        let examples = view.changes.iter().map(|group| {
            let after = if group.after.is_empty() { "nothing" } else { &group.after };
            let (before, after) = (keep_start(&group.before, 40), keep_start(after, 30));
            (format!("{before} → {after}, in {}", counted(group.scenes.len(), "place", "places")), &group.scenes[0])
        });
        [("The folded graph".into(), &view.folds[0].scene)].into_iter().chain(examples).collect()
    }
}

impl Display for Svg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scenes = self.captioned_scenes();
        let plans: Vec<_> = scenes.iter().map(|(_, scene)| &self.page.scene_context.plans[scene.figure]).collect();
        let figures = figure::draw(&plans);
        let band = |figure: &Figure| CAPTION_HEIGHT + figure.height + MARGIN;
        let width = figures.iter().map(|figure| figure.width).fold(MIN_WIDTH, i32::max) + 2 * MARGIN;
        let height = TITLE_HEIGHT + figures.iter().map(band).sum::<i32>() + 2 * MARGIN;

        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" class="graph" "#)?;
        writeln!(f, r#"width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#)?;
        writeln!(f, "<style>\n{}</style>", Escaped(STYLES))?;
        write!(f, r#"<marker id="arrow" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5" "#)?;
        writeln!(f, r#"orient="auto-start-reverse"><path d="M0 0L6 3L0 6z"/></marker>"#)?;
        writeln!(f, r#"<rect class="paper" width="{width}" height="{height}"/>"#)?;
        let title = self.page.title(self.level);
        writeln!(f, r#"<text class="title" x="{MARGIN}" y="{}">{}</text>"#, MARGIN + 8, Escaped(&title))?;
        let mut top = MARGIN + TITLE_HEIGHT + CAPTION_HEIGHT;
        for ((caption, scene), figure) in scenes.iter().zip(&figures) {
            writeln!(f, r#"<g transform="translate({MARGIN} {top})">"#)?;
            writeln!(f, r#"<text class="caption" y="-38">{}</text>"#, Escaped(caption))?;
            write_scene(f, &self.page.scene_context.cards, scene, figure)?;
            writeln!(f, "</g>")?;
            top += band(figure);
        }
        writeln!(f, "</svg>")
    }
}

fn write_scene(f: &mut fmt::Formatter<'_>, cards: &Cards, scene: &Scene, figure: &Figure) -> fmt::Result {
    let divide = figure.divide;
    writeln!(f, r#"<path class="divide" d="M{divide} -26V{}"/>"#, figure.height)?;
    writeln!(f, r#"<text class="side" x="{}" y="-14" text-anchor="end">Before</text>"#, divide - 12)?;
    writeln!(f, r#"<text class="side" x="{}" y="-14">After</text>"#, divide + 12)?;
    figure.links.iter().try_for_each(|(_, _, path)| writeln!(f, r#"<path class="link" d="{path}"/>"#))?;
    for (from, to, path) in &figure.edges {
        let class = if figure.boxes[*from].1 > figure.boxes[*to].1 { "edge upward" } else { "edge" };
        writeln!(f, r#"<path class="{class}" d="{path}"/>"#)?;
    }
    for (&(card, role), (x, y)) in scene.boxes.iter().zip(&figure.boxes) {
        let card = &cards.cards[card];
        let (kind, radius) = match card.kind {
            Kind::Node => ("node", 7),
            Kind::Port => ("port", BOX_HEIGHT / 2),
            Kind::Fold => ("fold", 3),
        };
        let repeats = card.repeats.map_or(String::new(), |count| format!(" ×{count}"));
        let (title, caption) = (keep_start(&card.op, 24) + &repeats, card.caption.as_ref().unwrap_or(&card.name));
        let size = if title.chars().count() > 17 { "op long" } else { "op" };
        let (middle, shape) = (BOX_WIDTH / 2, cards.result_type(card));
        write!(f, r#"<g class="box {kind} {}" transform="translate({x} {y})">"#, role.name())?;
        write!(f, "<title>{}</title>", Escaped(&card.name))?;
        write!(f, r#"<rect width="{BOX_WIDTH}" height="{BOX_HEIGHT}" rx="{radius}"/>"#)?;
        write!(f, r#"<text class="{size}" x="{middle}" y="17">{}</text>"#, Escaped(&title))?;
        write!(f, r#"<text class="name" x="{middle}" y="32">{}</text>"#, Escaped(&keep_end(caption, 24)))?;
        writeln!(f, r#"<text class="shape" x="{}" y="{}">{}</text></g>"#, middle + 6, BOX_HEIGHT + 11, Escaped(shape))?;
    }
    Ok(())
}

/// Text for an XML element. What XML cannot hold becomes U+FFFD.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '\n' => f.write_char('\n'),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            other => f.write_char(other),
        })
    }
}
