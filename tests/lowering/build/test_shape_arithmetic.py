"""A rule's `on_sizes` keeps an operator of a plugin on the host."""

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.lowering.build import registry
from onnx2cann.plugin import lowers

MODEL = """
<ir_version: 10, opset_import: ["" : 18, "com.acme" : 1]>
g (float[6] x) => (float[1,?] y) <int64[2] half = {1, 0}> {
    found = NonZero(x)
    shape = Shape(found)
    doubled = com.acme.Twice(shape)
    lengths = Sub(doubled, half)
    y = ConstantOfShape(lengths)
}"""


def twice_by_calls(b, x):
    return b.lower("Neg", b.lower("BitwiseNot", b.lower("Sub", b.lower("Add", x, x), 1)))


@pytest.mark.parametrize(("on_sizes", "reads"), [(None, True), (lambda x: x.with_elements(x.elements * 2), False)])
def test_the_host_waits_for_a_shape_only_without_on_sizes(on_sizes, reads, monkeypatch, tmp_path):
    monkeypatch.setitem(registry.all_rules(), "com.acme::Twice", [])
    lowers("com.acme::Twice", on_sizes=on_sizes)(twice_by_calls)
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "m.onnx")
    program = onnx2cann.compile(tmp_path / "m.onnx", max_dim=16)
    assert ("host.Read" in [call["op"] for call in program.describe()["calls"]]) == reads
    assert program.run({"x": np.float32([1, 0, 2, 0, 0, 3])})["y"].shape == (1, 6)
