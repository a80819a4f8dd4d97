//! Reading a [`Forest`] from the parallel lists in which a node's attributes hold it.

use rustc_hash::FxHashMap;

use super::forest::{Branch, Forest, LEAF, Test};
use crate::error::{Result, ensure, invalid};
use crate::ops::Call;

/// In the order of their codes.
const TESTS: [(&str, Test); 7] = [
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Below),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Above),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::Unequal),
    ("BRANCH_MEMBER", Test::Member),
];

/// A list of numbers, which may be given as floats, as a tensor, or as a tensor under the name `…_as_tensor`.
pub(super) fn numbers(call: &Call, name: &str) -> Result<Vec<f64>> {
    let tensor = call.attributes.tensor(&format!("{name}_as_tensor"))?.or(call.attributes.tensor(name).unwrap_or(None));
    match tensor {
        Some(tensor) => tensor.to_f64s(),
        None => Ok(call.attributes.floats(name)?.unwrap_or_default().iter().map(|&number| number.into()).collect()),
    }
}

/// A list of integers that must be as long as another.
fn ints<'a>(call: &Call<'a>, name: &str, count: usize) -> Result<&'a [i64]> {
    let list = call.attributes.ints(name)?.unwrap_or_default();
    ensure!(list.len() == count, "`{name}` has {} entries, but needs {count}", list.len());
    Ok(list)
}

fn index(number: i64) -> Result<u32> {
    u32::try_from(number).ok().filter(|&index| index < LEAF).ok_or_else(|| invalid!("{number} is not an index"))
}

/// Whether each node lets NaN pass. The attribute is optional.
fn passes_nan<'a>(call: &Call<'a>) -> Result<impl Fn(usize) -> bool + use<'a>> {
    let flags = call.attributes.ints("nodes_missing_value_tracks_true")?.unwrap_or_default();
    Ok(move |node: usize| flags.get(node).is_some_and(|&flag| flag != 0))
}

/// The trees of a TreeEnsembleClassifier or TreeEnsembleRegressor, which refer to nodes by ids. `votes` is `class` or
/// `target`, the start of the names of the attributes that hold the votes.
pub(super) fn by_ids(call: &Call, votes: &str, targets: usize) -> Result<Forest> {
    let (modes, thresholds) =
        (call.attributes.strings("nodes_modes")?.unwrap_or_default(), numbers(call, "nodes_values")?);
    ensure!(
        thresholds.len() == modes.len(),
        "`nodes_values` has {} entries, but needs {}",
        thresholds.len(),
        modes.len()
    );
    let list = |name: &str| ints(call, &format!("nodes_{name}"), modes.len());
    let (trees, ids, features) = (list("treeids")?, list("nodeids")?, list("featureids")?);
    let (children, passes_nan) = ([list("falsenodeids")?, list("truenodeids")?], passes_nan(call)?);

    let mut forest = Forest { targets, ..Forest::default() };
    let (mut places, mut counts) = (FxHashMap::default(), [0, 0]);
    places.reserve(modes.len());
    for (node, mode) in modes.iter().enumerate() {
        let is_leaf = *mode == "LEAF";
        let place = index(counts[usize::from(is_leaf)])? | if is_leaf { LEAF } else { 0 };
        counts[usize::from(is_leaf)] += 1;
        let (tree, id) = (trees[node], ids[node]);
        ensure!(places.insert((tree, id), place).is_none(), "tree {tree} has two nodes {id}");
        forest.roots.extend((node == 0 || trees[node - 1] != tree).then_some(place));
    }
    let place =
        |tree: i64, id: i64| places.get(&(tree, id)).copied().ok_or_else(|| invalid!("tree {tree} has no node {id}"));
    for (node, mode) in modes.iter().enumerate().filter(|(_, mode)| *mode != "LEAF") {
        let test = TESTS.iter().find(|&&(name, test)| *mode == name && test != Test::Member);
        forest.branches.push(Branch {
            threshold: thresholds[node],
            feature: index(features[node])?,
            test: test.ok_or_else(|| invalid!("{mode:?} is not a mode of a node"))?.1,
            passes_nan: passes_nan(node),
            next: [place(trees[node], children[0][node])?, place(trees[node], children[1][node])?],
        });
    }

    let weights = numbers(call, &format!("{votes}_weights"))?;
    let list = |name: &str| ints(call, &format!("{votes}_{name}"), weights.len());
    let (trees, ids, chosen) = (list("treeids")?, list("nodeids")?, list("ids")?);
    let vote = |vote: usize| Ok((place(trees[vote], ids[vote])?, (index(chosen[vote])?, weights[vote])));
    let mut votes = (0..weights.len()).map(vote).collect::<Result<Vec<_>>>()?;
    votes.sort_by_key(|&(place, _)| place);
    forest.leaves = vec![0..0; counts[1] as usize];
    // Some converters give votes to branches too, where they have no effect.
    for of_leaf in votes.chunk_by(|a, b| a.0 == b.0).filter(|votes| votes[0].0 >= LEAF) {
        let start = index(forest.votes.len() as i64)?;
        // With one target, ONNX Runtime reads only a leaf's first vote, and skl2onnx's decision paths rely on that.
        let counted = if targets == 1 { &of_leaf[..1] } else { of_leaf };
        forest.votes.extend(counted.iter().map(|&(_, vote)| vote));
        forest.leaves[(of_leaf[0].0 & !LEAF) as usize] = start..index(forest.votes.len() as i64)?;
    }
    forest.checked()
}

/// The trees of a TreeEnsemble, which refers to branches and leaves by their positions.
pub(super) fn by_positions(call: &Call, targets: usize) -> Result<Forest> {
    let (modes, thresholds, weights) =
        (numbers(call, "nodes_modes")?, numbers(call, "nodes_splits")?, numbers(call, "leaf_weights")?);
    ensure!(
        thresholds.len() == modes.len(),
        "`nodes_splits` has {} entries, but needs {}",
        thresholds.len(),
        modes.len()
    );
    let list = |name: &str| ints(call, &format!("nodes_{name}"), modes.len());
    let sides = [(list("falsenodeids")?, list("falseleafs")?), (list("truenodeids")?, list("trueleafs")?)];
    let (features, passes_nan, members) = (list("featureids")?, passes_nan(call)?, numbers(call, "membership_values")?);

    let (mut forest, mut sets) = (Forest { targets, ..Forest::default() }, members.split(|member| member.is_nan()));
    for (node, &mode) in modes.iter().enumerate() {
        let &(_, test) = TESTS.get(mode as usize).ok_or_else(|| invalid!("{mode} is not a mode of a node"))?;
        let mut threshold = thresholds[node];
        if test == Test::Member {
            threshold = forest.sets.len() as f64;
            forest.sets.push(sets.next().ok_or_else(|| invalid!("`membership_values` has too few sets"))?.to_vec());
        }
        let [fails, passes] =
            sides.map(|(ids, leaves)| index(ids[node]).map(|id| if leaves[node] == 0 { id } else { id | LEAF }));
        let (feature, passes_nan) = (index(features[node])?, passes_nan(node));
        forest.branches.push(Branch { threshold, feature, test, passes_nan, next: [fails?, passes?] });
    }
    for (leaf, (&target, weight)) in (0..).zip(ints(call, "leaf_targetids", weights.len())?.iter().zip(weights)) {
        forest.votes.push((index(target)?, weight));
        forest.leaves.push(leaf..leaf + 1);
    }
    forest.roots =
        call.attributes.ints("tree_roots")?.unwrap_or_default().iter().copied().map(index).collect::<Result<_>>()?;
    forest.checked()
}
