"""Says in a sentence or two what the layers' errors mean for the verdict."""

import math

from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.compare.explain.explanation import Explanation
from onnx2cann.compiler.compare.explain.layers import Layer
from onnx2cann.lowering.ir.dtypes import FLOATS, short_name

_LARGE = 0.05  # an error that a reader would take for a fault
_FADED = 4  # how many times smaller an error must become, to be worth a mention


def layers_summary(comparison: Comparison, explanation: Explanation) -> str:
    layers = explanation.layers
    if not layers:
        return ""
    if explanation.culprit:
        return f"The first layer to go wrong is {explanation.culprit['node']}."
    if comparison.verdict.faults:
        if explanation.suspects_the_input:
            return "No layer is to blame, since the difference starts in the input."
        if explanation.blames_ties:
            return "No layer computes wrongly: rounding picks other indices at near ties, and the loss comes from that."
        return "No single layer is to blame: none that reaches an output adds more than rounding does."
    worst = max(layers, key=_error)
    if _error(worst) <= _LARGE:
        return f"No layer is off by more than {_error(worst):.2g} of its norm."
    results = " and ".join(dict.fromkeys(task.results for task in comparison.decoding.tasks)) or "values"
    finding = f"{worst['node']} is off by {_error(worst):.2g} of its norm{_cause(worst)}"
    if layers[-1]["error"] * _FADED < _error(worst):
        finding += f", while the last layer is off by {layers[-1]['error']:.2g}"
    return (
        f"{finding}. That is no fault: the verdict rests on the final {results}, after this error has had its effect."
    )


def _error(layer: Layer) -> float:
    return float(max(layer["error"], layer["own_error"]))


def _cause(layer: Layer) -> str:
    if layer["overflow"]:
        return ", as some of its values leave float16's range"
    if layer["dtype"] not in map(short_name, FLOATS):
        return ", as it holds whole numbers, which a near tie can change by any amount"
    if 2 * layer["underflow"] >= math.prod(layer["shape"]):
        return ", as its values are too small for float16"
    if layer["own_error"] * _FADED < layer["error"]:
        return ", mostly inherited from earlier layers"
    return ""
