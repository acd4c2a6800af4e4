"""Nodes are merged only if they compute the same."""

import numpy as np
import onnx
import pytest

from tests.random_graphs import FUNCTIONS
from tests.support import assert_matches_onnxruntime, parse_model


def twice(function, first, second):
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18, "local": 1]>
        g (float[2] x, bool c) => (float[2] y) {{
            a = local.{function}<alpha={first}>(x, c)  b = local.{function}<alpha={second}>(x, c)  y = Add(a, b) }}
        {FUNCTIONS}""")
    return assert_matches_onnxruntime(model, {"x": np.float32([-1, 2]), "c": np.array(True)})


@pytest.mark.parametrize("function", ["Plain", "Branch", "Nested"])
def test_uses_of_a_function_merge_only_if_their_arguments_are_equal(function):
    assert len(twice(function, 0.1, 0.1)) < len(twice(function, 0.1, 0.9))


@pytest.mark.parametrize(
    "body",
    [
        "a = Mul(x, plus)  b = Mul(x, minus)",
        "n = Neg(x)  a = LeakyRelu<alpha=0.0>(n)  b = LeakyRelu<alpha=-0.0>(n)",
    ],
)
def test_the_two_zeros_differ(body):
    text = f"g (float[2] x) => (float[2] p, float[2] q) {{ {body}  p = Reciprocal(a)  q = Reciprocal(b) }}"
    model = parse_model(text, plus=np.float32(0), minus=np.float32(-0.0))
    assert_matches_onnxruntime(model, {"x": np.float32([1, 2])})
