"""Runs the oracle's model a part at a time, so that all its tensors can be seen without holding them all."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from onnx2cann.compiler.compare.run.oracle import Oracle, OracleFailure
from onnx2cann.compiler.compare.run.reference import Reference
from onnx2cann.compiler.compare.run.submodel import submodel
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.read.parse import names_behind, names_read


class Stages:
    """Each part starts from the tensors that earlier ones have left, so that no node runs twice."""

    def __init__(self, reference: Reference, feeds: Mapping[str, Array]) -> None:
        self._reference, self._feeds = reference, feeds
        self._pending = list(reference.model.proto.graph.node)
        self._left: dict[str, Array] = {}  # what the pending nodes read of the finished ones

    def tensors(self, names: Sequence[str]) -> dict[str, Array]:
        wanted = [name for name in names if name not in self._left]
        found = self._left | (self._run(wanted) if wanted else {})
        still_read = {name for node in self._pending for name in names_read(node)}
        self._left = {name: x for name, x in found.items() if name in still_read and isinstance(x, np.ndarray)}
        return {name: found[name] for name in names}

    def _run(self, wanted: Sequence[str]) -> dict[str, Array]:
        model = self._reference.model
        behind = names_behind(model.proto.graph, wanted, self._left) - {""}
        running = [node for node in self._pending if not behind.isdisjoint(node.output)]
        self._pending = [node for node in self._pending if behind.isdisjoint(node.output)]
        read_later = {name for node in self._pending for name in names_read(node)} - {""}
        handed_on = [
            name for node in running if node.op_type != "Constant" for name in node.output if name in read_later
        ]
        outputs = list(dict.fromkeys([*wanted, *handed_on]))
        types = {name: _type_of(x) for name, x in self._left.items()}
        try:
            return Oracle(submodel(model, outputs, types), outputs).run(
                self._reference.own_feeds(self._feeds) | self._left
            )
        except OracleFailure:  # it cannot hand over every type, so this part starts from the inputs
            return self._reference.tensors(wanted, self._feeds)


def _type_of(x: Array) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
