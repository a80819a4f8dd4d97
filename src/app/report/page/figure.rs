//! The geometry of a scene: two layouts side by side, and the curves between their boxes.

use std::num::NonZeroUsize;

use indexmap::IndexSet;
use serde::Serialize;

use super::layout::{BOX_HEIGHT, BOX_WIDTH, Layout, Outline, Place};

/// From the top of one row to the top of the next.
const ROW_PITCH: i32 = BOX_HEIGHT + 26;
/// Between the two graphs.
const GUTTER: i32 = 90;
/// How far the shape under a box reaches past its right side.
const OVERHANG: i32 = 24;

/// What a figure is drawn from. A pair is a box before and a box after, each by its position on its own side.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Plan {
    pub outlines: [Outline; 2],
    /// Removed nodes with what took their place.
    pub links: Vec<(usize, usize)>,
    /// What is on both sides.
    pub twins: Vec<(usize, usize)>,
}

/// Two boxes, and the SVG path between them. An edge's path runs downward, even if the edge points up.
pub(super) type Curve = (usize, usize, String);

#[derive(Serialize)]
pub(super) struct Figure {
    pub width: i32,
    pub height: i32,
    /// Where the graph before ends and the graph after begins.
    pub divide: i32,
    /// The top left corner of each box, in the order of the scene's.
    pub boxes: Vec<(i32, i32)>,
    pub edges: Vec<Curve>,
    pub links: Vec<Curve>,
}

/// Draws each plan. Layout takes most of the time, so each distinct outline is placed once, on all cores.
pub(super) fn draw(plans: &[&Plan]) -> Vec<Figure> {
    let outlines: IndexSet<&Outline> = plans.iter().flat_map(|plan| &plan.outlines).collect();
    let layouts: Vec<_> = outlines.iter().map(|_| std::sync::OnceLock::new()).collect();
    let layout = |position: usize| layouts[position].get_or_init(|| Layout::of(outlines[position]));
    let (count, threads) = (outlines.len(), std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
    std::thread::scope(|scope| {
        for first in 0..threads.min(count) {
            let work = move || (first..count).step_by(threads).for_each(|position| _ = layout(position));
            // Without a thread, its share is placed below.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
    });
    let placed = |outline: &Outline| layout(outlines.get_index_of(outline).expect("all outlines were gathered"));
    plans.iter().map(|plan| Figure::of(plan, plan.outlines.each_ref().map(placed))).collect()
}

impl Figure {
    fn of(plan: &Plan, [before, after]: [&Layout; 2]) -> Figure {
        let tops = [(0..before.rows as i32).map(|row| row * ROW_PITCH).collect(), aligned_rows(plan, before, after)];
        let mut figure = Figure {
            width: before.width + GUTTER + after.width + OVERHANG,
            height: tops.iter().flatten().max().map_or(0, |top| top + BOX_HEIGHT),
            divide: before.width + GUTTER / 2,
            boxes: Vec::new(),
            edges: Vec::new(),
            links: Vec::new(),
        };
        figure.add_side(&plan.outlines[0], before, 0, &tops[0]);
        figure.add_side(&plan.outlines[1], after, before.width + GUTTER, &tops[1]);
        for (source, heir) in plan.links.iter().map(|&(source, heir)| (source, before.boxes.len() + heir)) {
            let ((from_x, from_y), (to_x, to_y)) = (figure.boxes[source], figure.boxes[heir]);
            let (from_x, from_y, to_y) = (from_x + BOX_WIDTH, from_y + BOX_HEIGHT / 2, to_y + BOX_HEIGHT / 2);
            let bend = figure.divide;
            figure.links.push((
                source,
                heir,
                format!("M{from_x} {from_y}C{bend} {from_y} {bend} {to_y} {to_x} {to_y}"),
            ));
        }
        figure
    }

    fn add_side(&mut self, outline: &Outline, layout: &Layout, left: i32, tops: &[i32]) {
        let first = self.boxes.len();
        let top_centre = |place: &Place| (left + place.x, tops[place.row]);
        self.boxes.extend(layout.boxes.iter().map(top_centre).map(|(x, y)| (x - BOX_WIDTH / 2, y)));
        for (&(from, to), crossings) in outline.edges.iter().zip(&layout.crossings) {
            let mut ends = [&layout.boxes[from], &layout.boxes[to]];
            ends.sort_by_key(|end| end.row);
            let stops = crossings.iter().chain([ends[1]]).map(top_centre);
            self.edges.push((first + from, first + to, edge_path(top_centre(ends[0]), stops)));
        }
    }
}

/// Spreads the rows of the graph after, so that each stands beside what it came from.
fn aligned_rows(plan: &Plan, before: &Layout, after: &Layout) -> Vec<i32> {
    let mut spans = vec![None; after.boxes.len()];
    for &(source, heir) in plan.links.iter().chain(&plan.twins) {
        let top = before.boxes[source].row as i32 * ROW_PITCH;
        let (highest, lowest) = spans[heir].unwrap_or((top, top));
        spans[heir] = Some((top.min(highest), top.max(lowest)));
    }
    let mut wishes = vec![i32::MAX; after.rows];
    for (place, span) in after.boxes.iter().zip(spans) {
        wishes[place.row] = span.map_or(i32::MAX, |(highest, lowest)| (highest + lowest) / 2).min(wishes[place.row]);
    }
    // A row must not push those below it past their own places.
    for row in (1..after.rows).rev() {
        if wishes[row] != i32::MAX {
            wishes[row - 1] = wishes[row - 1].min(wishes[row] - ROW_PITCH);
        }
    }
    let mut free = 0;
    let settle = |wish: i32| {
        let top = if wish == i32::MAX { free } else { wish.max(free) };
        free = top + ROW_PITCH;
        top
    };
    wishes.into_iter().map(settle).collect()
}

/// Runs straight down through each row, and bends only in the gap above a stop.
fn edge_path((mut x, top): (i32, i32), stops: impl Iterator<Item = (i32, i32)>) -> String {
    let (mut path, mut end) = (format!("M{x} {}", top + BOX_HEIGHT), None);
    for (next_x, next_top) in stops {
        end = (next_x == x).then_some(next_top);
        if next_x != x {
            let start = next_top - (ROW_PITCH - BOX_HEIGHT);
            let (bend, arrival) = (start + 14, next_top - 4);
            path += &format!("V{start}C{x} {bend} {next_x} {} {next_x} {arrival}V{next_top}", bend - 4);
            x = next_x;
        }
    }
    end.map_or(path.clone(), |end| format!("{path}V{end}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fused_node_stands_beside_the_middle_of_its_sources() {
        let chain = |boxes: usize| Outline { boxes, edges: (1..boxes).map(|to| (to - 1, to)).collect() };
        let plan =
            Plan { outlines: [chain(5), chain(3)], links: vec![(1, 1), (2, 1), (3, 1)], twins: vec![(0, 0), (4, 2)] };
        let figure = draw(&[&plan]).remove(0);
        let rows: Vec<i32> = figure.boxes.iter().map(|&(_, top)| top / ROW_PITCH).collect();
        assert_eq!(rows, [0, 1, 2, 3, 4, 0, 2, 4]);
        assert_eq!(figure.links.iter().map(|link| (link.0, link.1)).collect::<Vec<_>>(), [(1, 6), (2, 6), (3, 6)]);
    }
}
