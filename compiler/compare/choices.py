"""Lets the simulator follow the oracle where a pool or a TopK chooses between values that all but tie.

Either choice is right, yet everything after it differs. Following the oracle keeps that from hiding real faults.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.lowering.ops.pooling import IndexingPool
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.rules.catalogue import traits_of
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import node_names
from onnx2cann.passes.traits import Selection


@dataclass(frozen=True)
class Choice:
    node: str
    values: str  # the ONNX tensor that is chosen from
    indices: str  # and the one that holds the choice
    tensor: Tensor  # where the program keeps it
    axis: int | None  # None for a pool
    per_plane: bool

    def follow(self, ours: Array, oracle: Mapping[str, Array], margin: float) -> int:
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
        tied = (close if self.axis is None else close.all(self.axis, keepdims=True)) & (mine != theirs)
        ours[...] = (np.where(tied, theirs, mine) - starts).reshape(ours.shape)
        return int(tied.sum())


def find_choices(model: ModelFile, routine: Routine) -> dict[Call, Choice]:
    protos = model.proto.graph.node
    choosing = {
        name: node
        for name, node in zip(node_names(protos), protos)
        if traits_of(node.op_type).selection and len(node.output) == 2 and node.output[1]
    }
    choices: dict[Call, Choice] = {}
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
                choices.setdefault(call, Choice(name, node.input[0], node.output[1], tensor, axis, bool(own)))
    return choices
