"""The oracle's side: the user's own model, or the file of --reference, under the names of the model that is judged."""

from collections.abc import Mapping, Sequence

from onnx2cann.caching import cached_property
from onnx2cann.compiler.compare.run.oracle import Oracle
from onnx2cann.compiler.compare.run.reach import unknown_nodes
from onnx2cann.compiler.compare.run.submodel import submodel
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.read.interface import DeclaredInput, declared_inputs
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind

_SAME_INTERFACE = "give a reference with the same inputs and outputs, or cut the model at shared names with --out-nodes"


class Reference:
    def __init__(self, model: ModelFile, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        self.model = model
        self.tensor_names = {name for node in model.proto.graph.node for name in node.output}
        self._inputs = self._paired("inputs", input_names, list(declared_inputs(model)), set(declared_inputs(model)))
        own_outputs = [output.name for output in model.proto.graph.output]
        self.outputs = self._paired("outputs", output_names, own_outputs, self.tensor_names | set(own_outputs))
        self.unpaired = [name for name in own_outputs if name not in self.outputs.values()]
        needed = names_behind(model.proto.graph, self.outputs.values()) & set(declared_inputs(model))
        if unfed := sorted(needed - set(self._inputs.values())):
            raise Error(f"{model.label} needs the input '{unfed[0]}', which the model lacks", _SAME_INTERFACE)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        arrays = self._oracle.run(self.own_feeds(feeds))
        return {ours: arrays[theirs] for ours, theirs in self.outputs.items()}

    def tensors(self, names: Sequence[str], feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Computes any of its tensors, in a session of their own."""
        return self._oracle_for(names).run(self.own_feeds(feeds)) if names else {}

    @property
    def notes(self) -> list[str]:
        if not (repairs := self._oracle.repairs):
            return []
        return [f"onnxruntime refuses {self.model.label} as it is, so it ran a copy {' and '.join(repairs)}"]

    def declared_input(self, name: str) -> DeclaredInput:
        return declared_inputs(self.model)[self._inputs[name]]

    def own_feeds(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        return {self._inputs[name]: x for name, x in feeds.items()}

    @cached_property
    def _oracle(self) -> Oracle:
        return self._oracle_for(list(dict.fromkeys(self.outputs.values())))

    def _oracle_for(self, names: Sequence[str]) -> Oracle:
        # onnxruntime refuses a model with an operator that it lacks, even where nothing needs that node.
        return Oracle(submodel(self.model, names) if unknown_nodes(self.model) else self.model, names)

    def _paired(self, kind: str, ours: Sequence[str], theirs: Sequence[str], available: set[str]) -> dict[str, str]:
        """Pairs tensors by name, and those that remain by position."""
        lone = [name for name in ours if name not in available]
        free = [name for name in theirs if name not in ours]
        if lone and len(lone) != len(free):
            raise Error(
                f"the {kind} of {self.model.label}, {list(theirs)}, do not pair up with the model's, {list(ours)}",
                _SAME_INTERFACE,
            )
        by_position = dict(zip(lone, free))
        return {name: by_position.get(name, name) for name in ours}
