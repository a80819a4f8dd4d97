//! The domain `ai.onnx.ml`.

use graphwright::check::{Engine, Tensors};
use graphwright::ir::Model;
use graphwright::tensor::Tensor;
use graphwright::{npz, text};

use super::{assert_agrees, assert_same, run};
use crate::cli::Workspace;
use crate::support::{assert_contains, model, require};

const TRANSFORMS: [&str; 4] = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"];

/// A model of one node of the domain, with samples of two features.
fn node(version: i64, dtype: &str, outputs: &str, op: &str) -> Model {
    let header = format!(r#"<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : {version}]>"#);
    let graph =
        format!("g ({dtype}[N,2] x) => ({outputs}) <int64[3] columns = {{1, 1, 0}}> {{ {outputs} = ai.onnx.ml.{op} }}");
    text::parse(&format!("{header} {graph}")).unwrap()
}

#[test]
fn features_and_labels_are_transformed() {
    for (version, dtypes, op) in [
        (1, "float double int64 string", "ArrayFeatureExtractor(x, columns)"),
        (1, "float", "Binarizer <threshold = 0.5> (x)"),
        (1, "float int64", "FeatureVectorizer <inputdimensions = [1, 3]> (x, x)"),
        (1, "int64", "Imputer <imputed_value_int64s = [7, 9], replaced_value_int64 = 2> (x)"),
        (1, "float double int32", r#"Normalizer <norm = "L1"> (x)"#),
        (1, "float", r#"Normalizer <norm = "L2"> (x)"#),
        (1, "float", "Normalizer(x)"),
        (1, "float double int64", "Scaler <offset = [0.5, -1.0], scale = [2.0, 0.3]> (x)"),
        (
            1,
            "int64 string",
            r#"CategoryMapper <cats_strings = ["a", "the"], cats_int64s = [3, 1], default_int64 = 9> (x)"#,
        ),
        (1, "int64 string", r#"LabelEncoder <classes_strings = ["b", "a"], default_string = "?"> (x)"#),
        (2, "string", r#"LabelEncoder <keys_strings = ["a", "b", "a"], values_floats = [1.5, 2.5, 3.5]> (x)"#),
        (4, "int64", r#"LabelEncoder <keys_int64s = [1, 2, 3], values_strings = ["p", "q", "r"]> (x)"#),
        (1, "float int64", "OneHotEncoder <cats_int64s = [1, 0, -1]> (x)"),
        (1, "string", r#"OneHotEncoder <cats_strings = ["the", "a"]> (x)"#),
        (1, "float", r#"ZipMap <classlabels_strings = ["dog", "cat"]> (x)"#),
        (1, "float", "ZipMap <classlabels_int64s = [7, -2]> (x)"),
    ] {
        dtypes.split(' ').for_each(|dtype| assert_agrees(&node(version, dtype, "y", op)));
    }
}

#[test]
fn linear_models_and_support_vector_machines_agree() {
    let vectors = "support_vectors = [1.0, 0.5, -1.0, 0.25, 0.0, -1.5, 0.75, 1.0], kernel_params = [0.5, 1.0, 3.0]";
    let two =
        "classlabels_ints = [4, 2], vectors_per_class = [1, 3], coefficients = [1.0, -0.5, -0.25, -0.3], rho = [0.1]";
    let three = r#"classlabels_strings = ["x", "y", "z"], vectors_per_class = [1, 2, 1], rho = [0.1, -0.2, 0.3],
        coefficients = [1.0, -0.5, -0.25, -0.3, 0.6, 0.4, 0.2, -0.9]"#;
    let mut calls = Vec::new();
    for transform in TRANSFORMS.map(|name| format!(r#"post_transform = "{name}""#)) {
        let linear = "coefficients = [1.0, -2.0, 0.5, 0.25, -1.0, 1.5], intercepts = [0.1, 0.2, -0.3]";
        calls.extend([
            ("y", format!("LinearRegressor <{transform}, {linear}, targets = 3>")),
            ("y", format!("LinearRegressor <{transform}, coefficients = [1.0, -2.0]>")),
            ("y, z", format!("LinearClassifier <{transform}, {linear}, classlabels_ints = [5, 3, 8]>")),
            ("y, z", format!(r#"LinearClassifier <{transform}, coefficients = [1.0, -2.0], intercepts = [0.1], classlabels_strings = ["no", "yes"]>"#)),
            ("y, z", format!("SVMClassifier <{transform}, {vectors}, {two}>")),
            ("y, z", format!("SVMClassifier <{transform}, {vectors}, {three}>")),
        ]);
    }
    for kernel in ["LINEAR", "POLY", "RBF", "SIGMOID"].map(|name| format!(r#"kernel_type = "{name}", {vectors}"#)) {
        let regressor = "n_supports = 4, coefficients = [1.0, -0.5, 0.25, -0.3], rho = [0.1]";
        calls.extend([
            ("y", format!("SVMRegressor <{kernel}, {regressor}>")),
            ("y", format!("SVMRegressor <{kernel}, {regressor}, one_class = 1>")),
            ("y, z", format!("SVMClassifier <{kernel}, {two}, prob_a = [-1.5], prob_b = [0.1]>")),
            (
                "y, z",
                format!("SVMClassifier <{kernel}, {three}, prob_a = [-1.5, -1.0, -2.0], prob_b = [0.1, 0.0, -0.2]>"),
            ),
        ]);
    }
    let linear = "coefficients = [1.0, -2.0, 0.5, 0.25, -1.0, 1.5], rho = [0.1], kernel_params = [0.0, 0.0, 0.0]";
    calls.push(("y, z", format!("SVMClassifier <{linear}, classlabels_ints = [5, 3, 8]>")));
    calls.iter().for_each(|(outputs, op)| assert_agrees(&node(1, "float", outputs, &format!("{op} (x)"))));
}

/// A tree of two branches and a tree of one, whose five leaves give these votes.
fn trees(mode: &str, votes: &str, targets: &str, weights: &str) -> String {
    format!(
        r#"nodes_treeids = [0, 0, 0, 0, 0, 1, 1, 1], nodes_nodeids = [0, 1, 2, 3, 4, 0, 1, 2],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "BRANCH_{mode}", "LEAF", "LEAF", "BRANCH_{mode}", "LEAF", "LEAF"],
        nodes_featureids = [0, 0, 1, 0, 0, 1, 0, 0], nodes_values = [-1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 3, 0, 0, 1, 0, 0], nodes_falsenodeids = [2, 0, 4, 0, 0, 2, 0, 0],
        nodes_missing_value_tracks_true = [0, 0, 1, 0, 0, 0, 0, 0],
        {votes}_treeids = [0, 0, 0, 1, 1], {votes}_nodeids = [1, 3, 4, 1, 2], {votes}_ids = [{targets}], {votes}_weights = [{weights}]"#
    )
}

/// Every pair of some values, which lie on the thresholds, between them, or are missing. They fill more than one block.
fn grid() -> Tensors {
    let values = [-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, f32::NAN];
    let samples = values.into_iter().flat_map(|a| values.into_iter().flat_map(move |b| [a, b]));
    Tensors::from([("x".to_owned(), Tensor::new(&[323, 2], samples.cycle().take(646).collect()).unwrap())])
}

#[test]
fn tree_ensembles_agree() {
    require(&[Engine::Ort]);
    let (mixed, positive) = ("0.5, -1.0, 0.25, 0.75, -0.5", "0.5, 0.0, 0.25, 0.25, 0.5");
    let regressor = |trees: String, more: &str| ("y", format!("TreeEnsembleRegressor <{trees}, {more}>"));
    let classifier = |targets, weights, more: &str| {
        ("y, z", format!("TreeEnsembleClassifier <{}, {more}>", trees("LEQ", "class", targets, weights)))
    };
    let mut calls = Vec::new();
    for mode in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"] {
        calls.push(regressor(trees(mode, "target", "0, 0, 0, 0, 0", mixed), "n_targets = 1"));
    }
    for aggregate in ["SUM", "AVERAGE", "MIN", "MAX"] {
        let more = format!(r#"n_targets = 2, base_values = [1.0, -3.0], aggregate_function = "{aggregate}""#);
        calls.push(regressor(trees("LEQ", "target", "0, 0, 0, 1, 1", mixed), &more));
    }
    for aggregate in ["MIN", "MAX"] {
        let more = format!(r#"n_targets = 1, aggregate_function = "{aggregate}""#);
        calls.push(regressor(trees("LEQ", "target", "0, 0, 0, 0, 0", mixed), &more));
    }
    let probit = r#"n_targets = 1, base_values = [0.1], aggregate_function = "AVERAGE", post_transform = "PROBIT""#;
    calls.push(regressor(trees("LT", "target", "0, 0, 0, 0, 0", positive), probit));
    for transform in TRANSFORMS.map(|name| format!(r#"post_transform = "{name}""#)) {
        calls.extend([
            classifier("1, 1, 1, 1, 1", mixed, &format!("{transform}, classlabels_int64s = [4, 9]")),
            classifier("0, 0, 0, 0, 0", positive, &format!("{transform}, classlabels_int64s = [4, 9]")),
            classifier(
                "0, 0, 0, 0, 0",
                mixed,
                &format!(r#"{transform}, classlabels_strings = ["no", "yes"], base_values = [0.1]"#),
            ),
            classifier("0, 1, 2, 2, 1", mixed, &format!("{transform}, classlabels_int64s = [4, 9, 1]")),
            classifier(
                "0, 1, 2, 2, 1",
                mixed,
                &format!("{transform}, classlabels_int64s = [4, 9, 1], base_values = [0.1, 0.2, 0.3]"),
            ),
        ]);
    }
    let by_positions = "TreeEnsemble <n_targets = 2, tree_roots = [0, 2], nodes_modes = uint8[3] {1, 6, 3},
        nodes_featureids = [0, 1, 1], nodes_splits = float[3] {0, 0, 0.5}, membership_values = float[3] {2, 1, nan},
        nodes_truenodeids = [0, 1, 3], nodes_trueleafs = [1, 1, 1], nodes_falsenodeids = [1, 2, 4], nodes_falseleafs = [0, 1, 1],
        leaf_targetids = [0, 1, 0, 1, 0], leaf_weights = float[5] {1, 2, 4, 8, 16}> (x)";
    let models = calls.iter().map(|(outputs, op)| node(3, "float", outputs, &format!("{op} (x)")));
    for model in models.chain([node(5, "float", "y", by_positions)]) {
        assert_same(
            &run(Engine::Native, &model, &grid()).unwrap(),
            &run(Engine::Ort, &model, &grid()).unwrap(),
            &model,
        );
    }
}

#[test]
fn missing_values_are_imputed_and_looked_up() {
    require(&[Engine::Ort]);
    for (version, op) in [
        (1, "Imputer <imputed_value_floats = [7.0, 9.0], replaced_value_float = nan> (x)"),
        (4, "LabelEncoder <keys_floats = [0.5, nan, 0.0], values_int64s = [1, 2, 3]> (x)"),
    ] {
        let model = node(version, "float", "y", op);
        assert_same(
            &run(Engine::Native, &model, &grid()).unwrap(),
            &run(Engine::Ort, &model, &grid()).unwrap(),
            &model,
        );
    }
}

#[test]
fn malformed_attributes_are_errors() {
    let tree = format!(
        "TreeEnsembleRegressor <n_targets = 1, {}>",
        trees("LT", "target", "0, 0, 0, 0, 0", "1.0, 1.0, 1.0, 1.0, 1.0")
    );
    for (op, cause) in [
        (tree.replace("truenodeids = [1, 0, 3", "truenodeids = [1, 0, 0"), "a tree has a cycle"),
        (tree.replace("truenodeids = [1, 0, 3", "truenodeids = [1, 0, 9"), "tree 0 has no node 9"),
        (tree.replace("truenodeids = [1, 0, 3", "truenodeids = [1"), "`nodes_truenodeids` has 6 entries, but needs 8"),
        (tree.replace("featureids = [0", "featureids = [2"), "read 3 features, but its input has 2"),
        (tree.replace("target_ids = [0", "target_ids = [1"), "beyond the 1 targets"),
        ("LinearRegressor <coefficients = [1.0, 2.0, 3.0]>".into(), "it takes 3 features"),
        ("LinearRegressor <coefficients = [1.0, 2.0, 3.0], targets = 2>".into(), "do not make 2 rows"),
        ("SVMRegressor <n_supports = 2, coefficients = [1.0], rho = [0.0]>".into(), "1 coefficients for 2"),
        ("Scaler <scale = [1.0, 2.0, 3.0]>".into(), "3 scales for 2 features"),
        ("OneHotEncoder <cats_int64s = [1], zeros = 0>".into(), "is not one of its categories"),
        ("ZipMap <classlabels_int64s = [1]>".into(), "1 labels for 2 scores"),
    ] {
        let error = run(Engine::Native, &node(3, "float", "y", &format!("{op} (x)")), &grid()).unwrap_err();
        assert_contains(&error.to_string(), cause);
    }
}

#[test]
fn run_saves_the_maps_of_a_classifier_as_one_matrix() {
    let graph = r#"g (float[N,2] x) => (string[N] label, seq(map(string, float)) scores) {
        label, raw = ai.onnx.ml.LinearClassifier <coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0],
            classlabels_strings = ["dog", "cat"]> (x)
        scores = ai.onnx.ml.ZipMap <classlabels_strings = ["dog", "cat"]> (raw)
    }"#;
    let (workspace, x) = (Workspace::new(), Tensor::new(&[2, 2], vec![3f32, 1.0, 2.0, 5.0]).unwrap());
    graphwright::save(&model(graph), workspace.path("m.onnx")).unwrap();
    npz::write(workspace.path("in.npz"), &Tensors::from([("x".to_owned(), x)])).unwrap();
    workspace.run("run m.onnx --inputs in.npz -o out.npz", 0);
    let saved = npz::read(workspace.path("out.npz")).unwrap();
    assert_eq!(saved["label"].strings().unwrap(), ["dog", "cat"]);
    assert_eq!(saved["scores.keys"].strings().unwrap(), ["cat", "dog"]);
    assert_eq!(saved["scores"], Tensor::new(&[2, 2], vec![1f32, 3.0, 5.0, 2.0]).unwrap());
}

#[test]
fn a_missing_value_is_no_category() {
    let model = node(1, "float", "y", "OneHotEncoder <cats_int64s = [0, 1]> (x)");
    let inputs = [("x".to_owned(), Tensor::new(&[1, 2], vec![f32::NAN, 0.0]).unwrap())].into();
    assert_eq!(run(Engine::Native, &model, &inputs).unwrap()["y"].to_f64s().unwrap(), [0.0, 0.0, 1.0, 0.0]);
}
