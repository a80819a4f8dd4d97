//! The cheapest way to put each of some items on one of two sides: a minimum cut, found by Dinic's algorithm.

use std::collections::VecDeque;

/// An item, or a side.
pub(crate) type Vertex = usize;

/// The side that is chosen only where that is cheaper.
pub(crate) const INSIDE: Vertex = 0;
pub(crate) const OUTSIDE: Vertex = 1;

/// A cost that no cut pays.
pub(crate) const FORBIDDEN: u64 = u64::MAX / 4;

struct Edge {
    to: Vertex,
    room: u64,
}

/// Items, and the costs of parting them.
pub(crate) struct Network {
    /// Each edge is followed by its reverse.
    edges: Vec<Edge>,
    leaving: Vec<Vec<usize>>,
}

impl Network {
    pub fn new() -> Network {
        Network { edges: Vec::new(), leaving: vec![Vec::new(); 2] }
    }

    pub fn item(&mut self) -> Vertex {
        self.leaving.push(Vec::new());
        self.leaving.len() - 1
    }

    /// Charges `cost` once if any of `inside` is inside while any of `outside` is outside.
    pub fn charge(&mut self, inside: &[Vertex], outside: &[Vertex], cost: u64) {
        let (from, to) = (self.item(), self.item());
        inside.iter().for_each(|&vertex| self.connect(vertex, from, FORBIDDEN));
        self.connect(from, to, cost);
        outside.iter().for_each(|&vertex| self.connect(to, vertex, FORBIDDEN));
    }

    fn connect(&mut self, from: Vertex, to: Vertex, room: u64) {
        if from == OUTSIDE || to == INSIDE {
            return;
        }
        for (from, to, room) in [(from, to, room), (to, from, 0)] {
            self.leaving[from].push(self.edges.len());
            self.edges.push(Edge { to, room });
        }
    }

    /// Whether each vertex is inside, in the cheapest cut that has the fewest inside.
    pub fn solve(mut self) -> Vec<bool> {
        loop {
            let depths = self.depths();
            if depths[OUTSIDE].is_none() {
                return depths.iter().map(Option::is_some).collect();
            }
            let mut tried = vec![0; self.leaving.len()];
            while let Some(path) = self.shortest_path(&depths, &mut tried) {
                let flow = path.iter().map(|&edge| self.edges[edge].room).min().unwrap_or(0);
                for edge in path {
                    self.edges[edge].room -= flow;
                    self.edges[edge ^ 1].room += flow;
                }
            }
        }
    }

    /// The distance from the inside, over edges that still have room.
    fn depths(&self) -> Vec<Option<usize>> {
        let mut depths = vec![None; self.leaving.len()];
        depths[INSIDE] = Some(0);
        let mut queue = VecDeque::from([(INSIDE, 0)]);
        while let Some((vertex, depth)) = queue.pop_front() {
            for edge in self.leaving[vertex].iter().map(|&edge| &self.edges[edge]).filter(|edge| edge.room > 0) {
                if depths[edge.to].is_none() {
                    depths[edge.to] = Some(depth + 1);
                    queue.push_back((edge.to, depth + 1));
                }
            }
        }
        depths
    }

    /// `tried` counts the edges out of each vertex that are known to lead nowhere.
    fn shortest_path(&self, depths: &[Option<usize>], tried: &mut [usize]) -> Option<Vec<usize>> {
        let (mut path, mut vertex) = (Vec::<usize>::new(), INSIDE);
        while vertex != OUTSIDE {
            let Some(&edge) = self.leaving[vertex].get(tried[vertex]) else {
                vertex = self.edges[path.pop()? ^ 1].to;
                tried[vertex] += 1;
                continue;
            };
            let Edge { to, room } = self.edges[edge];
            if room > 0 && depths[to] == depths[vertex].map(|depth| depth + 1) {
                path.push(edge);
                vertex = to;
            } else {
                tried[vertex] += 1;
            }
        }
        Some(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_leaves_the_item_outside() {
        for (pull, is_inside) in [(1, false), (2, true)] {
            let mut network = Network::new();
            let item = network.item();
            network.charge(&[INSIDE], &[item], pull);
            network.charge(&[item], &[OUTSIDE], 1);
            assert_eq!(network.solve()[item], is_inside);
        }
    }

    #[test]
    fn no_assignment_is_cheaper() {
        const VERTICES: usize = 8;
        let mut state = 1u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % limit
        };
        for _ in 0..200 {
            let mut pair = || [below(VERTICES), below(VERTICES)];
            let charges: Vec<_> = (0..10).map(|i| (pair(), pair(), i % 3 + 1)).collect();
            let mut network = Network::new();
            (2..VERTICES).for_each(|vertex| assert_eq!(network.item(), vertex));
            charges.iter().for_each(|(inside, outside, cost)| network.charge(inside, outside, *cost));
            let total = |is_inside: &dyn Fn(Vertex) -> bool| -> u64 {
                let is_paid = |(inside, outside, _): &&([Vertex; 2], [Vertex; 2], u64)| {
                    inside.iter().any(|&vertex| is_inside(vertex)) && outside.iter().any(|&vertex| !is_inside(vertex))
                };
                charges.iter().filter(is_paid).map(|charge| charge.2).sum()
            };
            let found = network.solve();
            let every = (0..1 << (VERTICES - 2)).map(|bits| total(&|vertex| (bits << 2 | 1) >> vertex & 1 == 1));
            assert_eq!(Some(total(&|vertex| found[vertex])), every.min());
        }
    }
}
