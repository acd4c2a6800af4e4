"""The table in docs/atc.md is the declared one. To rewrite it: python -m tests.compiler.atc.test_table"""

import json
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from onnx2cann.compiler.atc.plugins import REGISTERED, has_plugin
from onnx2cann.compiler.atc.reading import FLAWS
from onnx2cann.compiler.atc.views import steps_to
from onnx2cann.lowering.ir.tensor import Tensor
from tests.support import SHARED, needs_shared

PAGE = Path(__file__).parents[3] / "docs/atc.md"
HEADER = "| Operator | Effect | In ATC | `export` writes | Source |\n|---|---|---|---|---|\n"


def table():
    rows = []
    for flaw in FLAWS:
        repair = "; otherwise ".join(repair.text for repair in flaw.repairs) or "its form in opset 17"
        cells = [", ".join(flaw.ops) or "Any", flaw.effect, flaw.text, "it as it is" if flaw.is_left else repair]
        rows.append(f"| {' | '.join(cells)} | `{Path(flaw.source).name}` |\n")
    return HEADER + "".join(rows)


def test_the_page_is_current():
    assert PAGE.read_text().endswith(table()), __doc__


@needs_shared
def test_the_plugins_are_those_of_the_vendors_sources():
    for entry in json.loads((SHARED / "cann/atc_onnx.json").read_text()):
        if entry["op"] in REGISTERED:
            opsets = range(max(entry["first_onnx_opset"], 8), 20)
            assert [has_plugin(entry["op"], opset) for opset in opsets] == [
                opset in entry["opsets"] for opset in opsets
            ]


@given(st.data())
def test_any_view_can_be_said_in_onnx(data):
    x = np.arange(120).reshape(2, 3, 4, 5)
    view = Tensor.constant(x)
    for _ in range(3):
        axis = data.draw(st.integers(0, view.rank - 1))
        view = view.slice(axis, data.draw(st.integers(0, view.shape[axis] - 1)), None, data.draw(st.integers(1, 2)))
        view = view.permute(data.draw(st.permutations(range(view.rank))))
        view = view.reshaped([view.size]) if data.draw(st.booleans()) and view.reshaped([view.size]) else view
    view = view.broadcast_to((2, *view.shape))
    for op, constants, attributes, shape in steps_to(view, x.shape):
        if op == "Slice":
            x = x[tuple(map(slice, *constants[:2], constants[3]))]
        elif op == "Transpose":
            x = x.transpose(attributes["perm"])
        else:
            x = {"Reshape": np.reshape, "Expand": np.broadcast_to, "Gather": np.take}[op](x, constants[0])
        assert x.shape == shape
    np.testing.assert_array_equal(x, view.value)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADER)[0] + table())
