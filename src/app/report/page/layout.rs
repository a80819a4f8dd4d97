//! Placing the boxes of one graph in rows, with the `dagre` crate.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};

use super::rows;

/// All boxes have one size, so graphs that are wired alike share a layout whatever their labels.
pub(super) const BOX_WIDTH: i32 = 156;
pub(super) const BOX_HEIGHT: i32 = 40;
/// The least room between two things in a row.
const GAP: i32 = 12;

/// A graph without its labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Outline {
    pub boxes: usize,
    pub edges: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    /// The centre.
    pub x: i32,
    pub row: usize,
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub boxes: Vec<Place>,
    /// For each edge, where it crosses the rows between its ends, from the top down.
    pub crossings: Vec<Vec<Place>>,
    pub width: i32,
    pub rows: usize,
}

impl Layout {
    pub(super) fn of(outline: &Outline) -> Layout {
        if outline.boxes == 0 {
            return Layout { width: BOX_WIDTH, ..Layout::default() };
        }
        let names: Vec<String> = (0..outline.boxes).map(|position| position.to_string()).collect();
        let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: false });
        for name in &names {
            let label = NodeLabel { width: BOX_WIDTH.into(), height: BOX_HEIGHT.into(), ..NodeLabel::default() };
            graph.set_node(name.as_str(), Some(label));
        }
        // dagre makes each edge as short as it may be, so these lengths put each box in its row.
        let wanted = rows::assign(outline);
        let downward = |&(from, to): &(usize, usize)| if wanted[from] < wanted[to] { (from, to) } else { (to, from) };
        for (upper, lower) in outline.edges.iter().map(downward).chain(rows::supports(outline, &wanted)) {
            let label = EdgeLabel { minlen: (wanted[lower] - wanted[upper]) as i32, ..EdgeLabel::default() };
            graph.set_edge(names[upper].as_str(), names[lower].as_str(), Some(label), None);
        }
        dagre::layout(&mut graph, Some(LayoutOptions { nodesep: 16.0, edgesep: 10.0, ..LayoutOptions::default() }));

        let whole = |coordinate: Option<f64>| coordinate.unwrap_or_default().round() as i32;
        let centre = |name: &String| graph.node(name).map_or((0, 0), |node| (whole(node.x), whole(node.y)));
        let centres: Vec<(i32, i32)> = names.iter().map(centre).collect();
        let mut rows: Vec<i32> = centres.iter().map(|&(_, y)| y).collect();
        rows.sort_unstable();
        rows.dedup();
        let on_row = |(x, y): (i32, i32)| Some(Place { x, row: rows.binary_search(&y).ok()? });
        let boxes: Vec<Place> = centres.into_iter().filter_map(on_row).collect();
        let route = |(from, to): (usize, usize)| {
            let points = graph.edge(&names[from], &names[to], None).into_iter().flat_map(|edge| &edge.points);
            let places = points.filter_map(|point| on_row((whole(Some(point.x)), whole(Some(point.y)))));
            places.filter(|place| boxes[from].row < place.row && place.row < boxes[to].row).collect()
        };
        let crossings = outline.edges.iter().map(downward).map(route).collect();
        Layout { boxes, crossings, width: 0, rows: rows.len() }.narrowed().flush_left()
    }

    /// dagre keeps edges straight at any cost in width. This draws the rows together, as far as the fullest allows.
    fn narrowed(mut self) -> Layout {
        let mut rows: Vec<Vec<(&mut i32, i32)>> = (0..self.rows).map(|_| Vec::new()).collect();
        self.boxes.iter_mut().for_each(|place| rows[place.row].push((&mut place.x, BOX_WIDTH + GAP)));
        self.crossings.iter_mut().flatten().for_each(|place| rows[place.row].push((&mut place.x, GAP)));
        let needed = rows.iter().map(|row| row.iter().map(|(_, width)| width).sum::<i32>()).max().unwrap_or(0);
        let sides = || rows.iter().flatten().flat_map(|(x, width)| [**x - width / 2, **x + width / 2]);
        let taken = sides().max().unwrap_or(0) - sides().min().unwrap_or(0);
        if taken > needed + BOX_WIDTH / 2 {
            let factor = f64::from(needed - BOX_WIDTH) / f64::from(taken - BOX_WIDTH);
            rows.iter_mut().for_each(|row| squeeze(row, factor));
        }
        self
    }

    /// Moves the leftmost box or edge to zero, and sets the width.
    fn flush_left(mut self) -> Layout {
        let sides = self.boxes.iter().flat_map(|place| [place.x - BOX_WIDTH / 2, place.x + BOX_WIDTH / 2]);
        let extent: Vec<i32> = sides.chain(self.crossings.iter().flatten().map(|place| place.x)).collect();
        let left = extent.iter().copied().min().unwrap_or(0);
        self.width = extent.iter().copied().max().unwrap_or(0) - left;
        self.boxes.iter_mut().chain(self.crossings.iter_mut().flatten()).for_each(|place| place.x -= left);
        self
    }
}

/// Scales the centres of things in a row, given with their widths, and parts those that would then overlap.
fn squeeze(row: &mut [(&mut i32, i32)], factor: f64) {
    row.sort_by_key(|(x, _)| **x);
    let gaps: Vec<i32> = row.windows(2).map(|pair| (pair[0].1 + pair[1].1) / 2).collect();
    let mut rightward: Vec<i32> = row.iter().map(|(x, _)| (f64::from(**x) * factor) as i32).collect();
    let mut leftward = rightward.clone();
    for (left, gap) in gaps.iter().enumerate() {
        rightward[left + 1] = rightward[left + 1].max(rightward[left] + gap);
    }
    for (left, gap) in gaps.iter().enumerate().rev() {
        leftward[left] = leftward[left].min(leftward[left + 1] - gap);
    }
    for ((x, _), (one, other)) in row.iter_mut().zip(rightward.into_iter().zip(leftward)) {
        **x = one.midpoint(other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_connection_goes_around_the_box_that_it_skips() {
        let layout = Layout::of(&Outline { boxes: 3, edges: vec![(0, 1), (1, 2), (0, 2)] });
        assert_eq!(layout.boxes.iter().map(|place| place.row).collect::<Vec<_>>(), [0, 1, 2]);
        let [crossing] = layout.crossings[2][..] else { panic!("{layout:?}") };
        assert_eq!(crossing.row, 1);
        assert!((crossing.x - layout.boxes[1].x).abs() > BOX_WIDTH / 2);
    }

    #[test]
    fn a_wide_row_is_wrapped() {
        let layout = Layout::of(&Outline { boxes: 13, edges: (0..12).map(|from| (from, 12)).collect() });
        assert!((0..layout.rows).all(|row| layout.boxes.iter().filter(|place| place.row == row).count() <= 2));
    }

    #[test]
    fn a_cycle_is_drawn_in_rows() {
        let layout = Layout::of(&Outline { boxes: 3, edges: vec![(0, 1), (1, 2), (2, 0), (1, 0)] });
        assert_eq!(layout.boxes.iter().map(|place| place.row).collect::<Vec<_>>(), [0, 1, 2]);
    }

    #[test]
    fn unconnected_boxes_do_not_overlap() {
        let layout = Layout::of(&Outline { boxes: 2, edges: Vec::new() });
        assert!((layout.boxes[0].x - layout.boxes[1].x).abs() > BOX_WIDTH);
        assert!(layout.width > 2 * BOX_WIDTH);
    }
}
