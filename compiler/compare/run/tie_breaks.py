"""Lets the simulator borrow the oracle's indices where a pool or a TopK chooses between values that all but tie.

Either choice is right, yet everything after it differs. Such a run shows whether a lowering is exact apart from that,
or explains a loss. No figure of a verdict comes from it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.module import Variant
from onnx2cann.compiler.run.simulate.machine import Machine
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.pooling import IndexingPool
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.rules.catalogue import traits_of
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import node_names
from onnx2cann.passes.traits import Selection


@dataclass(frozen=True)
class TieBreak:
    node: str
    values: str  # the ONNX tensor that is chosen from
    indices: str  # and the one that holds the choice
    tensor: Tensor  # where the program keeps it
    axis: int | None  # None for a pool
    per_plane: bool

    def borrow(self, ours: Array, oracle: Mapping[str, Array], margin: float) -> int:
        """Overwrites the near ties in `ours` with the oracle's indices, and counts them."""
        values, theirs = oracle[self.values], oracle[self.indices]
        if theirs.size != ours.size or not ours.size:
            return 0
        starts = theirs - theirs % prod(values.shape[2:]) if self.per_plane else 0
        mine = ours.reshape(theirs.shape) + starts
        if self.axis is None:
            picked = [values.take(indices, mode="clip") for indices in (mine, theirs)]
        else:
            picked = [
                np.take_along_axis(values, i.clip(0, values.shape[self.axis] - 1), self.axis) for i in (mine, theirs)
            ]
        close = abs(picked[0].astype(float) - picked[1]) <= margin * float(abs(values).max())
        if self.axis is not None:
            close = close.all(self.axis, keepdims=True)
        tied = close & (mine != theirs)
        ours[...] = (np.where(tied, theirs, mine) - starts).reshape(ours.shape)
        return int(tied.sum())


def find_tie_breaks(model: ModelFile, routine: Routine) -> dict[Call, TieBreak]:
    protos = model.proto.graph.node
    choosing = {
        name: node
        for name, node in zip(node_names(protos), protos)
        if traits_of(node.op_type).selection and len(node.output) == 2 and node.output[1]
    }
    tie_breaks: dict[Call, TieBreak] = {}
    for call in routine.calls:
        for name in (name for name in call.nodes if name in choosing):
            node = choosing[name]
            attributes = {attribute.name: attribute.i for attribute in node.attribute}
            if attributes.get("storage_order"):
                continue
            own = call.op.indices if isinstance(call.op, IndexingPool) else None
            if tensor := own or call.values.get(node.output[1]):
                is_along_axis = traits_of(node.op_type).selection is Selection.ALONG_AXIS
                axis = attributes.get("axis", -1) if is_along_axis else None
                tie_breaks.setdefault(call, TieBreak(name, node.input[0], node.output[1], tensor, axis, bool(own)))
    return tie_breaks


class BorrowedRun(NamedTuple):
    outputs: dict[str, Array]
    counts: dict[str, int]  # of the borrowed indices, by node


def tensors_of(tie_breaks: Iterable[TieBreak]) -> list[str]:
    """Returns what the oracle must compute for these."""
    return list(dict.fromkeys(name for tie_break in tie_breaks for name in (tie_break.values, tie_break.indices)))


def run_borrowing(
    variant: Variant,
    chip: Chip,
    feeds: Mapping[str, Array],
    tie_breaks: Mapping[Call, TieBreak],
    oracle: Mapping[str, Array],
    margin: float,
) -> BorrowedRun:
    machine, counts = Machine(variant, chip), dict[str, int]()
    machine.load(feeds)
    for _, call in machine.outer_calls():
        machine.execute(call)
        tie_break = tie_breaks.get(call)
        if tie_break and (count := tie_break.borrow(machine.view(tie_break.tensor), oracle, margin)):
            counts[tie_break.node] = counts.get(tie_break.node, 0) + count
    return BorrowedRun(machine.outputs(), counts)
