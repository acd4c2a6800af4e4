"""Gathers a histogram of each channel of the layers' inputs. Its memory does not grow with the number of samples."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import lower_graphs
from onnx2cann.compiler.program import Program
from onnx2cann.errors import Error
from onnx2cann.passes.fusions.fuse import fuse
from onnx2cann.passes.graph import Array, Graph, Node, Value

Feeds = Mapping[str, Array]
BINS = 256
_MOST_PLACES = 2**13  # of a channel that one sample adds to its histogram; its extremes come from all


class Tap(NamedTuple):
    """A tensor that layers read, and the axis that they sum over."""

    value: Value
    axis: int

    @classmethod
    def of(cls, layer: Node) -> "Tap":
        x = layer.operands[0]
        return cls(x, 1 if layer.op.startswith("Conv") else x.rank - 1)


@dataclass
class Histograms:
    """Each array has a row, or one number, for each channel."""

    lowest: Array
    highest: Array
    counts: Array
    sums: Array  # of the values in each bin

    @classmethod
    def empty(cls, channels: int) -> "Histograms":
        return cls(np.zeros(channels), np.zeros(channels), np.zeros((channels, BINS)), np.zeros((channels, BINS)))

    def widen(self, rows: Array) -> None:
        self.lowest, self.highest = np.minimum(self.lowest, rows.min(1)), np.maximum(self.highest, rows.max(1))

    def count(self, rows: Array) -> None:
        stride = -(-rows.shape[1] // _MOST_PLACES) | 1  # odd, so as not to keep to a few columns of a picture
        rows = rows[:, ::stride]
        per_unit = BINS / np.maximum(self.highest - self.lowest, 1e-30)
        bins = ((rows - self.lowest[:, None]) * per_unit[:, None]).clip(0, BINS - 1).astype(int)
        bins = (bins + BINS * np.arange(len(rows))[:, None]).ravel()
        self.counts += np.bincount(bins, minlength=self.counts.size).reshape(-1, BINS)
        self.sums += np.bincount(bins, rows.ravel(), self.counts.size).reshape(-1, BINS)

    @property
    def values(self) -> Array:
        """The mean of each bin."""
        return self.sums / np.maximum(self.counts, 1)

    @property
    def shares(self) -> Array:
        return np.asarray(self.counts / self.counts.sum(1, keepdims=True))


def exact_program(graph: Graph, options: Options) -> Program:
    """Compiles a copy of the graph in float32, for the default chip, whatever the user's is."""
    graph = graph.copy()
    fuse(graph)
    return Program(lower_graphs([graph], Options(max_dim=options.max_dim)))


def gather(
    graph: Graph, options: Options, taps: Sequence[Tap], samples: Callable[[], Iterable[Feeds]]
) -> dict[Tap, Histograms]:
    """Goes through the samples twice: for each channel's extremes, and then for the histograms between them."""
    tapped = replace(graph, outputs={str(number): tap.value for number, tap in enumerate(taps)})
    program = exact_program(tapped, options)
    histograms = {tap: Histograms.empty((tap.value.static_shape or ())[tap.axis]) for tap in taps}

    def channels() -> Iterator[tuple[Tap, Array]]:
        for feeds in samples():
            for tap, x in zip(taps, program.run(feeds).values()):
                yield tap, np.moveaxis(x, tap.axis, 0).reshape(x.shape[tap.axis], -1)

    for tap, rows in channels():
        histograms[tap].widen(rows)
    for tap, own in histograms.items():
        if not np.isfinite(own.highest - own.lowest).all():
            cause = f"{graph.label}: the tensor '{tap.value.name}' is NaN or infinite on these samples"
            raise Error(cause, "check the samples and their preprocessing")
    for tap, rows in channels():
        histograms[tap].count(rows)
    return histograms
