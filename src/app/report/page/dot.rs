//! One level in Graphviz's language: both graphs in full, whatever their size.

use std::fmt::{self, Display, Write};

use indexmap::IndexSet;

use super::Page;
use super::cards::keep_end;
use super::item::Item;
use super::level::role;
use super::scene::Role;
use crate::ir::Model;
use crate::passes::Level;

/// Graphviz refuses very long strings.
const MAX_LABEL: usize = 200;

pub(super) struct Dot<'a> {
    pub page: &'a Page,
    pub level: Level,
}

impl Dot<'_> {
    /// Writes one graph as a cluster, and returns its items in the order of their numbers.
    fn write_cluster(
        &self,
        f: &mut fmt::Formatter<'_>,
        side: &str,
        model: &Model,
    ) -> Result<IndexSet<Item>, fmt::Error> {
        let optimized = &self.page.views[self.level as usize].optimized;
        let items: IndexSet<Item> = Item::all(model).collect();
        writeln!(f, "  subgraph cluster_{side} {{\n    label=\"{side}\"; color=\"#d0d5dd\";")?;
        for (number, &item) in items.iter().enumerate() {
            let (op, name) = match item {
                Item::Node(node) => (model[node].op().to_string(), model.label(node)),
                Item::Input(value) => ("input".into(), model[value].name.as_str()),
                Item::Output(graph, slot) => {
                    ("output".into(), model[model[graph].outputs()[slot].value()].name.as_str())
                }
            };
            let look = match role(&self.page.original, optimized, item) {
                Role::Removed => r##", class="removed", fillcolor="#fde7e4", color="#d9695c""##,
                Role::Added => r##", class="added", fillcolor="#d9f4e4", color="#239a5e""##,
                Role::Changed => r##", class="changed", fillcolor="#e4ecfd", color="#2f62d9""##,
                _ if item.node().is_none() => ", shape=oval",
                _ => "",
            };
            writeln!(f, r#"    {side}{number} [label="{}\n{}"{look}];"#, Escaped(&op), Escaped(name))?;
            for feeder in item.feeders(model).iter().filter_map(|feeder| items.get_index_of(feeder)) {
                writeln!(f, "    {side}{feeder} -> {side}{number};")?;
            }
        }
        writeln!(f, "  }}")?;
        Ok(items)
    }
}

impl Display for Dot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let view = &self.page.views[self.level as usize];
        writeln!(f, "digraph report {{")?;
        writeln!(f, r#"  label="{}"; labelloc=t; fontname="Helvetica";"#, Escaped(&self.page.title(self.level)))?;
        writeln!(
            f,
            r#"  node [shape=box, style="rounded,filled", fillcolor=white, fontname="Helvetica", fontsize=11];"#
        )?;
        let before = self.write_cluster(f, "before", &self.page.original)?;
        let after = self.write_cluster(f, "after", &view.optimized)?;

        writeln!(f, r##"  edge [class="link", style=dashed, color="#239a5e", constraint=false, arrowhead=none];"##)?;
        for &(source, heir) in &view.links {
            if let Some((source, heir)) =
                before.get_index_of(&Item::Node(source)).zip(after.get_index_of(&Item::Node(heir)))
            {
                writeln!(f, "  before{source} -> after{heir};")?;
            }
        }
        writeln!(f, "}}")
    }
}

/// Text for a quoted label, in which Graphviz reads backslash sequences and HTML's entities.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        keep_end(self.0, MAX_LABEL).chars().try_for_each(|character| match character {
            '"' | '\\' => write!(f, "\\{character}"),
            '&' => f.write_str("&amp;"),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            other => f.write_char(other),
        })
    }
}
