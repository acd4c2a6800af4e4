from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.compiler.view.nodes import fate_sentences
from onnx2cann.passes.read.module_paths import module_path
from tests.fuzz import control_model
from tests.support import parse_model, random_array
from tests.test_public_surface import FORMAT_1

TEXT = """g (float[1,4,6,6] x) => (y, z) {
    [conv] c = Conv(x, w)
    [norm] n = BatchNormalization(c, v, v, v, v)
    [first] a = Tanh(n)
    [second] b = Tanh(n)
    [same] i = Identity(b)
    [sum] s = Add(a, i)
    [exp] e = Exp(x)
    [join] j = Concat<axis = 1>(s, e)
    [measured] m = Cos(j)
    [shape] lengths = Shape(m)
    [turn] t = Transpose<perm = [0, 1, 3, 2]>(j)
    [nothing] none = Slice(x, zero, zero)
    [unread] u = Sin(x)
    [soft] y = Softmax(t)
    [after] z = Expand(y, lengths)
}"""


def fates(model, **options):
    module = onnx2cann.compile(model, **options)._module
    return fate_sentences(module, module.variants[0])


def test_inspect_says_what_became_of_each_node_from_onnx_and_from_a_cann_file(cli):
    constants = {"w": random_array((4, 4, 1, 1)), "v": np.ones(4, np.float32), "zero": np.zeros(1, np.int64)}
    onnx.save(parse_model(TEXT, **constants), "m.onnx")
    flags = ("--out-nodes", "y;lengths;none")
    cli("compile", "m.onnx", *flags)
    for source in (("m.onnx", *flags), ("m.cann",)):
        comments = [line for line in cli("inspect", *source, "--node", "*").out.splitlines() if line.startswith("//")]
        assert comments == [
            "// BatchNormalization norm is folded into the node conv",
            "// Tanh second is a duplicate of the node first",
            "// Identity same passes on the tensor a unchanged",
            "// Concat join needs no copy: the calls before it write straight into its result",
            "// Cos measured is unused: once shapes and constants are known, no output needs its values",
            "// Transpose turn is a view of the tensor j, and moves no data",
            "// Sin unread is dead: no output depends on it",
            "// Expand after is cut off by --out-nodes",
        ]


def test_constants_and_empty_results():
    model = parse_model(
        """g (float[2,3] x) => (y) {
            [two] k = Constant<value_float = 2.0>()  [root] r = Sqrt(k)  [again] q = Sqrt(k)  [sum] s = Add(r, q)
            [none] e = Slice(x, zero, zero)  [exp] f = Exp(e)  [join] j = Concat<axis = 0>(f, x)  [mul] y = Mul(j, s)
        }""",
        zero=np.zeros(1, np.int64),
    )
    found = fates(model)
    assert {found[name] for name in ("two", "root", "again", "sum")} == {"is a constant, computed at compile time"}
    assert "mul" not in found and all("empty" in found[name] or "constant" in found[name] for name in ("none", "exp"))


def test_arithmetic_on_run_time_sizes():
    model = parse_model("""g (float[8] x) => (y) {
        [find] i = NonZero(x)  [count] n = Shape<start = 1>(i)  [twice] m = Add(n, n)  [fill] y = ConstantOfShape(m)
    }""")
    assert fates(model) == dict.fromkeys(("count", "twice"), "is arithmetic on run-time sizes, which the host keeps")


def test_a_node_that_repeats_only_a_part_of_another_is_no_duplicate():
    text = "g (float[2,3,4] x) => (y, z) { [a] y = Softmax(x)  [b] z = LogSoftmax(x) }"
    model = parse_model(text)
    model.opset_import[0].version = 11  # each starts with the same Flatten
    assert fates(model) == {}


def test_every_node_in_branches_and_loops_is_accounted_for():
    found = fates(control_model(), max_dim=64)
    assert found and not any("does not say" in sentence for sentence in found.values())


def test_a_file_of_the_first_release_shows_and_admits_what_it_lacks(cli):
    assert "this file does not say why" in cli("inspect", FORMAT_1, "--node", "*").out
    assert cli("inspect", FORMAT_1, "-o", "old.html").status == 0 and Path("old.html").exists()
    assert "No node differs" in cli("diff", FORMAT_1, FORMAT_1).out


@pytest.mark.parametrize(
    ("scopes", "path"),
    [("['', 'up.0', 'up.0.2', 'relu']", ("up.0", "up.0.2")), ("['', 'add']", ()), ("[" * 10_000, ()), ("", ())],
    ids=["nested", "top", "broken", "empty"],
)
def test_module_paths(scopes, path):
    node = onnx.helper.make_node("Relu", ["x"], ["y"])
    node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    assert module_path(node) == path
