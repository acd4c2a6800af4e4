"""Chooses the grid of a tensor, and the weights of the layers that read it, by the error in those layers' results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.quantise.statistics import Histograms, Tap
from onnx2cann.passes.graph import Array, Node
from onnx2cann.passes.quantised.layers import HIGHEST, LOWEST, Grid, Int8Layer, along, bias_codes, quantised_layer

_KEPT_OF_THE_RANGE = (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.35, 0.28, 0.2)
_STRENGTHS = (0.5, 0.75, 1)  # of equalising: 1 gives all channels the same range
_MOST_FACTOR = 64
_WORTH_A_MUL = 2  # how many times equalising must lower the squared error, since it costs a pass over the tensor
_HEADROOM = 2  # that an equalised channel keeps, since a rare feature may be stronger than in any sample so far
_CLIPPING_WEIGHT = 4  # against rounding: the large values are the ones that say that something is there
_LEAST_VARIANCE = 0.1  # as a share of the mean, below which an output channel counts for no more


class _Choice(NamedTuple):
    error: float
    layers: dict[Node, Int8Layer]


def int8_layers(tap: Tap, nodes: Sequence[Node], histograms: Histograms) -> dict[Node, Int8Layer]:
    """`nodes` are the layers that read the tensor."""
    tensor = _Tensor(tap, nodes, histograms)
    plain = tensor.choice(None)
    equalised = min(map(tensor.choice, map(tensor.equalising_factors, _STRENGTHS)), key=lambda choice: choice.error)
    return (equalised if equalised.error * _WORTH_A_MUL < plain.error else plain).layers


class _Tensor:
    def __init__(self, tap: Tap, nodes: Sequence[Node], histograms: Histograms) -> None:
        self._tap, self._nodes, self._histograms = tap, nodes, histograms
        self._values, self._shares = histograms.values, histograms.shares
        self._means = (self._values * self._shares).sum(1)
        self._variances = ((self._values - self._means[:, None]) ** 2 * self._shares).sum(1)
        self._importance = {node: self._importance_of_outputs(node) for node in nodes}
        # How much a squared error in each channel adds to that of the results.
        self._gains = sum(self._through(node, _weight(node) ** 2) for node in nodes)

    def equalising_factors(self, strength: float) -> Array:
        """Raises the narrow channels, and the weights make up for it."""
        spans = np.maximum(self._histograms.highest, -self._histograms.lowest)
        widest = spans.max() or 1
        return (
            np.asarray((widest / np.maximum(spans, widest / 2**12) / _HEADROOM) ** strength)
            .clip(1, _MOST_FACTOR)
            .astype(np.float32)
        )

    def choice(self, factors: Array | None) -> _Choice:
        scaling = np.ones_like(self._means) if factors is None else factors
        lowest, highest = (self._histograms.lowest * scaling).min(), (self._histograms.highest * scaling).max()
        error, grid = min(self._scored(lowest, highest * kept, scaling) for kept in _KEPT_OF_THE_RANGE)
        highest = (HIGHEST - grid.zero) * grid.step
        error, grid = min(
            (error, grid), *(self._scored(lowest * kept, highest, scaling) for kept in _KEPT_OF_THE_RANGE)
        )
        layers = {}
        for node in self._nodes:
            layers[node], weight_error = self._layer(node, grid, scaling)
            error += weight_error
        if factors is not None:
            factors = along(factors, self._tap.axis, self._tap.value.rank)
        return _Choice(error, {node: replace(layer, input_factors=factors) for node, layer in layers.items()})

    def _scored(self, lowest: float, highest: float, scaling: Array) -> tuple[float, Grid]:
        grid = grid_between(lowest, highest)
        values = self._values * scaling[:, None]
        clipped = values - values.clip((LOWEST - grid.zero) * grid.step, (HIGHEST - grid.zero) * grid.step)
        squares = np.maximum(_CLIPPING_WEIGHT * clipped**2, np.minimum(values**2, grid.step**2 / 12))
        return float(((squares * self._shares).sum(1) / scaling**2 * self._gains).sum()), grid

    def _layer(self, node: Node, grid: Grid, scaling: Array) -> tuple[Int8Layer, float]:
        """Returns the layer, and the error from its weights. Their mean error is taken out of the bias."""
        by_weight = _spread_over_weight(node, scaling)
        weight, bias = _weight(node), node.constant(2)
        layer = quantised_layer(node, grid, weight / by_weight, bias)
        errors = layer.weight * along(layer.weight_steps, layer.axis, weight.ndim) * by_weight - weight
        if bias is not None and node.op != "ConvTranspose":  # whose taps do not all reach a result
            drift = _by_output(node, errors * _spread_over_weight(node, self._means))
            layer = replace(layer, bias=bias_codes(bias - drift, layer.sum_steps))
        return layer, float((self._through(node, errors**2) * self._variances).sum())

    def _importance_of_outputs(self, node: Node) -> Array:
        """A narrow output channel counts for more, up to a point, since the next layer is likely to enlarge it."""
        variances = _by_output(node, _weight(node) ** 2 * _spread_over_weight(node, self._variances))
        return np.asarray(1 / (variances + variances.mean() * _LEAST_VARIANCE + 1e-30))

    def _through(self, node: Node, squares: Array) -> Array:
        """Sums numbers in the shape of the weight for each input channel, with the importance of their outputs."""
        pairs = _by_pair(node, squares)
        return np.ravel((pairs * self._importance[node].reshape(len(pairs), -1, 1)).sum(1))


def grid_between(lowest: float, highest: float) -> Grid:
    """Returns the grid over a range that holds 0. Its 1 / step is exact in float16, in which the chip holds it."""
    step = float(highest - lowest) / (HIGHEST - LOWEST) if highest - lowest > 1e-20 else 1
    if 2**-14 <= 1 / step <= 2**15:
        step = 1 / float(np.float16(1 / step))
    return Grid(float(np.float32(step)), int(np.clip(round(LOWEST - lowest / step), LOWEST, HIGHEST)))


def _weight(node: Node) -> Array:
    return np.asarray(node.constant(1))


def _has_inputs_first(node: Node) -> bool:
    return node.op == "ConvTranspose" or (node.op != "Conv" and not node.attributes.get("transB"))


def _by_pair(node: Node, numbers: Array) -> Array:
    """Sums numbers in the shape of the weight over the kernel. Returns groups x outputs x inputs."""
    groups = node.attributes.get("group", 1)
    pairs = numbers.reshape(groups, len(numbers) // groups, numbers.shape[1], -1).sum(3, dtype=float)
    return np.asarray(pairs.swapaxes(1, 2) if _has_inputs_first(node) else pairs)


def _by_output(node: Node, numbers: Array) -> Array:
    return np.ravel(_by_pair(node, numbers).sum(2))


def _spread_over_weight(node: Node, by_channel: Array) -> Array:
    """Returns a number for each input channel in a shape that broadcasts to the weight's."""
    shape, groups = _weight(node).shape, node.attributes.get("group", 1)
    if _has_inputs_first(node):
        return along(by_channel, 0, len(shape)).astype(np.float32)
    rows = by_channel.reshape(groups, -1).repeat(shape[0] // groups, 0)
    return rows.reshape(*shape[:2], *[1] * (len(shape) - 2)).astype(np.float32)
