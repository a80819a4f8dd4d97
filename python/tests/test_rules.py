"""Rules in Python: what they can read and build, what the driver refuses, and how they fail."""

from __future__ import annotations

import gc
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import pytest

import graphwright as gw
from graphwright import op
from graphwright.rules import Answer, Dim, Node, Value, _literals

RELU = "(float[N,4] x) => (float[N,4] y) { y = Relu(x) }"
NEGATED = "(float[N] a, float[N] b) => (float[N] y) { m = Neg(b)  y = Add(m, a) }"


def parse(graph: str, opset: int = 17, imports: str = "") -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}{imports}]> g {graph}')


def rewritten(graph: str, rule: gw.Rule, opset: int = 17) -> onnx.ModelProto:
    """The result of the rule alone, which ONNX must accept and ONNX Runtime must find the same."""
    model = gw.optimize(parse(graph, opset), rules=[rule], passes=[rule.name], verify=True, engine="ort")
    onnx.checker.check_model(model, full_check=True)
    return model


def operators(model: onnx.ModelProto) -> list[str]:
    return [node.op_type for node in model.graph.node]


def refusal(graph: str, rule: gw.Rule) -> str:
    """What `explain` says of a rule that must leave the graph alone."""
    model = parse(graph)
    assert operators(gw.optimize(model, rules=[rule], passes=[rule.name])) == operators(model)
    return str(gw.explain(model, rules=[rule], passes=[rule.name]))


def looking(graph: str, root: str, look: Callable[[Node], object]) -> Any:  # noqa: ANN401
    """What `look` returns for the first node of an operator."""
    seen = []
    gw.optimize(parse(graph), rules=[gw.rule(root, name="look")(lambda node: seen.append(look(node)))], passes=["look"])
    return seen[0]


def answering(root: str, answer: Callable[[Node], Answer], **options: bool) -> gw.Rule:
    return gw.rule(root, name="tried", **options)(answer)


@gw.rule("Add", exact=True)
def subtract(add: Node) -> Answer:
    for a, negated in add.either():
        if neg := negated.made_by("Neg"):
            return op.Sub(a, neg.input(0))
    return None


@pytest.mark.parametrize("operands", ["m, a", "a, m"])
def test_either_order_matches(operands: str) -> None:
    (node,) = rewritten(NEGATED.replace("m, a", operands), subtract).graph.node
    assert (node.op_type, node.input, node.output) == ("Sub", ["a", "b"], ["y"])


def test_a_rule_runs_in_subgraphs() -> None:
    graph = """(bool c, float[2] a) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] p) { m = Neg(a)  p = Add(a, m) },
        else_branch = e () => (float[2] q) { q = Abs(a) }> }"""
    assert rewritten(graph, subtract).graph.node[0].attribute[0].g.node[0].op_type == "Sub"


def test_a_rule_is_chosen_like_a_built_in_pass() -> None:
    inexact = gw.rule("Add", name="inexact")(subtract)
    for options, result in [
        ({"rules": [subtract], "exact": True}, ["Sub"]),
        ({"rules": [inexact], "exact": True}, ["Neg", "Add"]),
        ({"rules": [subtract], "skip": ["subtract"]}, ["Neg", "Add"]),
        ({"rules": [subtract], "level": "disable"}, ["Neg", "Add"]),
    ]:
        assert operators(gw.optimize(parse(NEGATED), **options)) == result
    assert "Neg" in str(gw.levels(parse(NEGATED), rules=[subtract]))
    with pytest.raises(gw.UsageError, match="did you mean `subtract`"):
        gw.optimize(parse(NEGATED), rules=[subtract], skip=["subtrakt"])


def test_mistakes_in_making_a_rule_are_named() -> None:
    with pytest.raises(gw.UsageError, match="taken by a built-in pass"):
        gw.optimize(parse(RELU), rules=[gw.rule("Add", name="identity")(subtract)])
    with pytest.raises(TypeError, match="is not a rule"):
        gw.optimize(parse(RELU), rules=[subtract.function])
    with pytest.raises(TypeError, match="names of operators"):
        gw.rule(subtract.function)
    with pytest.raises(gw.UsageError, match="only inside a rule"):
        op.Relu(1.0)


def test_the_views_tell_what_the_graph_holds() -> None:
    graph = """(float[N,4] x) => (float[N,3] y, float[M,4] both) <float[3,4] w = {1,2,3,4,5,6,7,8,9,10,11,12}> {
        r = Relu(x)  [layer] y = Gemm<transB = 1>(r, w)  both = Concat<axis = 0>(r, r) }"""

    def look(gemm: Node) -> bool:
        r, w = gemm.input(0), gemm.input(1)
        assert (gemm.name, gemm.op_type, gemm.domain, gemm.opset, gemm.optional(2)) == ("layer", "Gemm", "", 17, None)
        assert (dict(gemm.attributes), gemm.attributes["alpha"], gemm.attributes.get("none")) == (
            {"transB": 1},
            1,
            None,
        )
        assert gemm.either() == [(r, w)]
        assert r.producer == r.made_by("Tanh", "Relu") and r.made_by("Tanh") is None and w.producer is None
        assert sorted(reader.op_type for reader in r.readers) == ["Concat", "Concat", "Gemm"]
        assert (r.dtype, r.shape[1], r.is_output, gemm.output.is_output) == (np.float32, 4, False, True)
        assert isinstance(r.shape[0], Dim) and r.shape[0] == gemm.output.shape[0]
        assert str(op.Concat(r, r, axis=0).shape) == "(2*N, 4)"
        assert np.array_equal(w.constant, np.arange(1, 13).reshape(3, 4)) and w.scalar is None and not r.is_constant
        w.constant[:] = 0
        assert w.constant.all()
        return True

    assert looking(graph, "Gemm", look)


def test_an_initializer_that_a_caller_may_override_is_no_constant() -> None:
    graph = "(float[N] x, float one) => (float[N] y) <float one = {1}> { y = Mul(x, one) }"
    assert looking(graph, "Mul", lambda mul: (mul.input(1).is_constant, mul.input(1).scalar)) == (False, None)
    drop = answering("Mul", lambda mul: op.Identity(mul.input(0)) if mul.input(1).constant == 1 else None)
    assert "a caller may override it" in refusal(graph, drop)
    assert operators(gw.optimize(parse(graph), rules=[drop], passes=["tried"], freeze_initializers=True)) == [
        "Identity"
    ]


@pytest.mark.parametrize("dtype", ["float", "double", "float16", "int32"])
@pytest.mark.parametrize("zero", [0, 0.0, [0], np.zeros(4)])
def test_literals_take_the_type_of_their_place(dtype: str, zero: object) -> None:
    def spell_out(relu: Node) -> Answer:
        x = relu.input(0)
        return op.Reshape(op.Where(op.Greater(x, zero), x, zero), [-1, 4])

    graph = RELU.replace("float", dtype)
    assert operators(rewritten(graph, answering("Relu", spell_out))) == ["Greater", "Where", "Reshape"]


@pytest.mark.parametrize(("dtype", "number"), [("int32", 0.5), ("uint8", -1), ("int8", 300), ("float16", 1e9)])
def test_a_literal_that_does_not_fit_declines(dtype: str, number: float) -> None:
    scale = answering("Abs", lambda node: op.Mul(node.input(0), number))
    assert "does not fit" in refusal(RELU.replace("float", dtype).replace("Relu", "Abs"), scale)


def test_the_types_of_literals_agree_with_the_schemas() -> None:
    names = {"tensor(int64)": "in", "tensor(int32)": "w", "tensor(float)": "f", "tensor(bool)": "b"}
    newest = {schema.name: schema for schema in onnx.defs.get_all_schemas() if not schema.domain}
    for name, schema in newest.items():
        signature = _literals.SIGNATURES.get(name, "T")
        letters = signature.ljust(len(schema.inputs), signature[-1])
        if any(attribute.type == attribute.type.GRAPH for attribute in schema.attributes.values()):
            continue
        for letter, operand in zip(letters, schema.inputs, strict=False):
            first = schema.inputs[letters.index(letter)]
            if letter.islower():
                assert any(letter in names.get(allowed, "") for allowed in operand.types), (name, operand.name)
            elif operand.type_str != first.type_str:
                assert len(operand.types) > 1 and "tensor(float)" in operand.types, (name, operand.name)


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_lists_go_where_the_opset_wants_them(opset: int) -> None:
    def detour(relu: Node) -> Answer:
        left, right = op.Split(op.Unsqueeze(relu.input(0), axes=[0]), [1, 3], axis=2)
        return op.LeakyRelu(op.ReduceMax(op.Concat(left, right, axis=2), axes=[0], keepdims=False), alpha=0)

    model = rewritten(RELU, answering("Relu", detour), opset)
    assert operators(model) == ["Unsqueeze", "Split", "Concat", "ReduceMax", "LeakyRelu"]


def test_each_output_of_a_root_can_be_replaced() -> None:
    graph = "(float[4] x) => (float[2] a, float[2] b) { a, b = Split(x) }"
    halves = answering("Split", lambda split: [op.Slice(split.input(0), [at], [at + 2]) for at in (0, 2)])
    assert operators(rewritten(graph, halves)) == ["Slice", "Slice"]
    assert "also used as a graph output" in refusal(graph, answering("Split", lambda split: halves(split)[0]))


def test_an_answer_may_be_an_existing_value_or_an_array() -> None:
    graph = "(float[2] x) => (float[2] y) { e = Exp(x)  a = Abs(e)  z = Sub(x, x)  y = Add(a, z) }"

    def forward(node: Node) -> Answer:
        op.Neg(node.input(0))
        return node.input(0)

    assert operators(rewritten(graph, answering("Abs", forward))) == ["Exp", "Sub", "Add"]
    assert operators(rewritten(graph, answering("Sub", lambda _: np.zeros(2)))) == ["Exp", "Abs", "Add"]


def test_attributes_can_be_copied_and_may_name_a_type() -> None:
    graph = '(float[1,1,4] x) => (double[1,1,4] y) { p = LpPool<kernel_shape = [1], auto_pad = "VALID", p = 1>(x) '
    graph += "y = Cast<to = 11>(p) }"

    def average(pool: Node) -> Answer:
        kept = {name: value for name, value in pool.attributes.items() if name != "p"}
        return op.AveragePool(op.Abs(op.Cast(pool.input(0), to=np.float32)), **kept)

    assert operators(rewritten(graph, answering("LpPool", average))) == ["Cast", "Abs", "AveragePool", "Cast"]


def test_only_a_rule_that_is_not_portable_writes_other_domains() -> None:
    graph = "(float[N] x) => (float[N] y) { s = Sigmoid(x)  y = Mul(x, s) }"

    def fuse(mul: Node) -> Answer:
        return op.microsoft.QuickGelu(mul.input(0), alpha=1)

    assert "the pass is a portable one" in refusal(graph, answering("Mul", fuse))
    assert operators(rewritten(graph, answering("Mul", fuse, portable=False))) == ["QuickGelu"]


def test_operators_of_the_users_own_can_be_matched_and_written() -> None:
    model = parse(RELU.replace("Relu", "my.Old<k = [1.5]>"), imports=', "my" : 1')
    renew = answering("my.Old", lambda old: op("our.New", old.input(0), **old.attributes), portable=False)
    model = gw.optimize(model, rules=[renew], level="extended")
    (node,) = model.graph.node
    assert (node.domain, node.op_type, node.attribute[0].floats) == ("our", "New", [1.5])
    assert "our" in [entry.domain for entry in model.opset_import]


def test_a_shared_intermediate_declines_unless_the_rule_allows_it() -> None:
    graph = NEGATED.replace("(float[N] y)", "(float[N] y, float[N] m)")
    assert "Neg `m` is also used as a graph output" in refusal(graph, subtract)
    assert operators(rewritten(graph, answering("Add", subtract, absorb=False))) == ["Neg", "Sub"]


def test_a_node_that_was_only_looked_at_may_be_shared() -> None:
    graph = "(float[N] a, float[N] b) => (float[N] y, float[N] e) { e = Exp(a)  m = Neg(b)  y = Add(e, m) }"
    assert operators(rewritten(graph, subtract)) == ["Exp", "Sub"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda relu: op.Gelu(relu.input(0)), "Gelu needs opset 20"),
        (lambda relu: op.Rleu(relu.input(0)), "Rleu is not a standard operator"),
        (lambda relu: op.Cast(relu.input(0), to=np.float64), "would change from float[N,4] to double[N,4]"),
        (lambda relu: op.Flatten(relu.input(0), axis=2), "would change from float[N,4]"),
        (lambda relu: op.Add(relu.input(0)), "input 1 is missing"),
        (lambda relu: op.Abs(relu.output), "is also used as another operand"),
        (lambda relu: relu.input(1), "has no input 1"),
        (lambda relu: gw.require(relu.opset < 7, "it is too new"), "it is too new"),
        (lambda relu: gw.Decline("not today"), "not today"),
    ],
)
def test_a_decline_has_its_reason(answer: Callable[[Node], Answer], reason: str) -> None:
    assert reason in refusal(RELU, answering("Relu", answer))


def test_a_rule_that_never_rests_is_named() -> None:
    with pytest.raises(gw.LimitError, match="keep firing: tried"):
        gw.optimize(parse(RELU), rules=[answering("Relu", lambda relu: op.Relu(relu.input(0)))])


def test_bisection_names_a_wrong_rule() -> None:
    graph = "(float[N] a, float[N] b) => (float[N] y) { m = Neg(b)  s = Add(m, a)  r = Abs(s)  y = Sin(r) }"
    with pytest.raises(gw.VerificationError, match="tried") as raised:
        gw.optimize(parse(graph), rules=[subtract, answering("Abs", lambda node: node.input(0))], verify=True)
    found = raised.value.report.bisection
    assert (found.pass_name, found.rewrite) == ("tried", 2)
    assert "# passes: tried" in found.case and "Sin" not in found.case


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt(), SystemExit(3)])
def test_an_exception_comes_back_and_changes_nothing(error: BaseException, tmp_path: Path) -> None:
    @gw.rule("Sub")
    def broken(_: Node) -> Answer:
        raise error

    model, output = parse(NEGATED), tmp_path / "out.onnx"
    output.write_bytes(b"earlier")
    with pytest.raises(type(error)) as raised:
        gw.optimize(model, output=output, rules=[subtract, broken])
    assert raised.value is error and error.__notes__ == ["in the rule `broken`, at Sub `y`"]
    assert traceback.extract_tb(error.__traceback__)[-1].name == "broken"
    assert (model, output.read_bytes()) == (parse(NEGATED), b"earlier")
    assert operators(gw.optimize(model, rules=[subtract])) == ["Sub"]


def test_an_exception_during_bisection_comes_back_too() -> None:
    @gw.rule("Relu")
    def wrong_and_fragile(relu: Node) -> Answer:
        return {"x": relu.input(0)}[relu.input(0).name]

    with pytest.raises(KeyError, match="x0"):
        graph = RELU.replace("y = Relu(x)", "r = Relu(x)  y = Sin(r)")
        gw.optimize(parse(graph), rules=[wrong_and_fragile], verify=True)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (lambda relu: False, "not False"),
        (lambda relu: relu, "its `.output` is a value"),
        (lambda relu: (relu.input(0),) * 2, "returned 2 values"),
        (lambda relu: op.Abs(relu), "neither a Value nor a constant"),
        (lambda relu: op.Softmax(relu.input(0), axis=0.5), "attribute `axis`"),
        (lambda relu: op.Transpose(relu.input(0), perm={}), "attribute `perm`"),
    ],
)
def test_a_malformed_answer_is_an_error(answer: Callable[[Node], Answer], complaint: str) -> None:
    with pytest.raises((TypeError, gw.UsageError), match=complaint):
        gw.optimize(parse(RELU), rules=[answering("Relu", answer)])


def test_a_view_ends_with_its_call() -> None:
    node, value, new = looking(RELU, "Relu", lambda relu: (relu, relu.input(0), op.Abs(relu.input(0))))
    uses: list[Callable[[], object]] = [
        lambda: node.op_type,
        lambda: value.shape,
        lambda: new.dtype,
        lambda: looking(RELU, "Relu", lambda _: op.Abs(value)),
        lambda: gw.optimize(parse(RELU), rules=[answering("Relu", lambda _: new)]),
        lambda: looking(RELU, "Relu", lambda relu: ThreadPoolExecutor(1).submit(lambda: relu.name).result()),
    ]
    for use in uses:
        with pytest.raises(gw.UsageError, match="only during the call"):
            use()
    assert isinstance(value, Value) and "has ended" in repr(value)


def test_rules_may_run_on_several_threads_and_inside_each_other() -> None:
    def nested(add: Node) -> Answer:
        assert operators(gw.optimize(parse(NEGATED), rules=[subtract])) == ["Sub"]
        return subtract(add)

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: gw.optimize(parse(NEGATED), rules=[answering("Add", nested)]), range(16))
    assert [operators(model) for model in results] == [["Sub"]] * 16


def test_a_rule_is_let_go_after_the_call() -> None:
    tried = answering("Add", subtract)
    gw.optimize(parse(NEGATED), rules=[tried])
    watched = weakref.ref(tried)
    del tried
    gc.collect()
    assert watched() is None
