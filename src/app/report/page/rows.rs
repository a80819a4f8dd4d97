//! Choosing the row of each box, so that no row is too wide for a screen. dagre's own choice knows no limit.

use std::collections::BTreeSet;

use super::layout::Outline;
use crate::support::disjoint_sets::DisjointSets;

/// The row of each box. No row is empty, and no edge stays within one.
pub(super) fn assign(outline: &Outline) -> Vec<usize> {
    let widest = (outline.boxes.isqrt() * 2 / 3).max(2);
    let (mut readers, mut feeders) = (vec![Vec::new(); outline.boxes], vec![Vec::new(); outline.boxes]);
    for &(from, to) in &outline.edges {
        readers[from].push(to);
        feeders[to].push(from);
    }
    let mut rows = fill_from_the_top(&readers, feeders.iter().map(Vec::len).collect(), widest);
    let mut row_of = vec![0; outline.boxes];
    rows.iter().enumerate().for_each(|(row, boxes)| boxes.iter().for_each(|&position| row_of[position] = row));

    // A box sinks toward its readers unless that would stretch more edges than it shortens.
    for row in (0..rows.len()).rev() {
        for position in rows[row].clone().into_iter().filter(|&at| readers[at].len() > feeders[at].len()) {
            let neighbours = readers[position].iter().chain(&feeders[position]).map(|&other| row_of[other]);
            let limit = neighbours.filter(|&other| other > row).min().unwrap_or(row);
            if let Some(lower) = (row + 1..limit).rfind(|&lower| rows[lower].len() < widest) {
                rows[row].retain(|&other| other != position);
                rows[lower].push(position);
                row_of[position] = lower;
            }
        }
    }
    rows.retain(|boxes| !boxes.is_empty());
    rows.iter().enumerate().for_each(|(row, boxes)| boxes.iter().for_each(|&position| row_of[position] = row));
    row_of
}

/// `waiting` holds the number of each box's feeders.
fn fill_from_the_top(readers: &[Vec<usize>], mut waiting: Vec<usize>, widest: usize) -> Vec<Vec<usize>> {
    let mut left: BTreeSet<usize> = (0..readers.len()).collect();
    let mut rows = Vec::new();
    while let Some(&first) = left.first() {
        let mut row: Vec<usize> =
            left.iter().copied().filter(|&position| waiting[position] == 0).take(widest).collect();
        // In a cycle nothing is ready.
        row.extend(row.is_empty().then_some(first));
        for &position in &row {
            left.remove(&position);
            readers[position].iter().for_each(|&reader| waiting[reader] -= 1);
        }
        rows.push(row);
    }
    rows
}

/// Edges that are not drawn, and keep each unconnected part from rising to the top.
pub(super) fn supports(outline: &Outline, row_of: &[usize]) -> Vec<(usize, usize)> {
    let mut parts = DisjointSets::new(outline.boxes);
    outline.edges.iter().for_each(|&(from, to)| parts.unite(from, to));
    let mut order: Vec<usize> = (0..outline.boxes).collect();
    order.sort_by_key(|&position| row_of[position]);
    let mut is_seen = vec![false; outline.boxes];
    order.retain(|&position| !std::mem::replace(&mut is_seen[parts.root(position)], true));
    let above = |lower: usize| Some((row_of.iter().position(|&row| row + 1 == row_of[lower])?, lower));
    order.into_iter().filter_map(above).collect()
}
