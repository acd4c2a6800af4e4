"""Finds the layers whose quantising moves the results most, for the work that it saves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import hypot, isfinite
from statistics import fmean
from typing import NamedTuple

from onnx2cann.compiler.compare.comparison import Progress
from onnx2cann.compiler.compare.decode import Decoding
from onnx2cann.compiler.compare.run.runner import Run
from onnx2cann.compiler.compare.score.outcome import measure
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.quantise.statistics import Feeds, exact_program
from onnx2cann.compiler.tasks.task import AnyTask
from onnx2cann.passes.graph import Graph, Node
from onnx2cann.passes.quantised.layers import Int8Layer
from onnx2cann.passes.quantised.spell import with_qdq

_LOW_CONFIDENCE = 0.1  # more boxes than the verdict counts make for a steadier figure
_MOST_TRIALS = 128
# A layer stays in float if that lowers the distance by more than its share of the multiplications times a price.
# Up to a tenth is cheap, since it adds at most that much to the cube's time.
_CHEAP_SHARE, _LOW_PRICE, _HIGH_PRICE = 0.1, 0.02, 0.15
_NEXT_STEP, _MOST_STEPS = 0.75, 6


class Yardstick:
    """Measures how far a set of INT8 layers moves the boxes, masks or other results, by the verdict's own figures."""

    def __init__(self, graph: Graph, options: Options, tasks: Sequence[AnyTask], samples: Sequence[Feeds]) -> None:
        self._graph, self._options, self._samples = graph, options, samples
        self._decoding = Decoding([_with_more_boxes(task) for task in tasks])
        self._wanted = list(map(exact_program(graph, options).run, samples))

    def distance(self, layers: Mapping[Node, Int8Layer]) -> float:
        program = exact_program(with_qdq(self._graph, layers), self._options)
        runs = (Run(dict(feeds), program.run(feeds), want) for feeds, want in zip(self._samples, self._wanted))
        return distance_of(runs, self._decoding)


def distance_of(runs: Iterable[Run], decoding: Decoding) -> float:
    """Returns a figure from 0 to 1: each task's own, and the overall error of the outputs that no task reads."""
    outcomes = [measure("", run, None, decoding) for run in runs]
    total, decoded = 0.0, set[str]()
    for position, task in enumerate(decoding.tasks):
        images = [image for outcome in outcomes for image in outcome.measurements[position] or ()]
        findings = (task.conclude_sample([image]) for image in images)
        if figures := sorted(finding.badness for finding in findings if not finding.doubt):
            total += fmean(figures[: len(figures) - len(figures) // 4])  # the worst few are ties that chance decided
            decoded.update(task.decoder.outputs)
    for name in [name for name in outcomes[0].own if name not in decoded]:
        total += sum(outcome.own[name].overall_error for outcome in outcomes) / len(outcomes)
    return min(total, 1) if isfinite(total) else 1


def _with_more_boxes(task: AnyTask) -> AnyTask:
    return replace(task, thresholds=replace(task.thresholds, conf=min(task.thresholds.conf, _LOW_CONFIDENCE)))


class FloatSet(NamedTuple):
    """The layers that stay in float, and what is expected with them."""

    floats: list[Node]
    distance: float
    float_share: float

    @property
    def cost(self) -> float:
        price = _LOW_PRICE if self.float_share <= _CHEAP_SHARE else _HIGH_PRICE
        return self.distance + price * self.float_share


def sensitivities(yardstick: Yardstick, layers: Mapping[Node, Int8Layer], progress: Progress) -> dict[Node, float]:
    """Quantises each layer alone. In a very deep model, neighbours are tried together and share their figure."""
    nodes, size = list(layers), -(-len(layers) // _MOST_TRIALS)
    groups = [nodes[start : start + size] for start in range(0, len(nodes), size)]
    found = {}
    for group in progress(groups, len(groups)):
        distance = yardstick.distance({node: layers[node] for node in group})
        found.update(dict.fromkeys(group, distance / len(group) ** 0.5))
    return found


def steps_towards_float(distances: Mapping[Node, float], shares: Mapping[Node, float]) -> list[FloatSet]:
    """Returns the best trade first, and then ever more careful ones. The layers' errors add as noise does."""
    order = sorted(distances, key=lambda node: -(distances[node] ** 2) / max(shares[node], 1e-9))
    every = [
        FloatSet(
            order[:count],
            hypot(*map(distances.__getitem__, order[count:])),
            sum(map(shares.__getitem__, order[:count])),
        )
        for count in range(len(order))
    ]
    steps = [min(every, key=lambda step: step.cost)]
    for step in every[len(steps[0].floats) :]:
        if step.distance < steps[-1].distance * _NEXT_STEP and len(steps) < _MOST_STEPS:
            steps.append(step)
    return steps
