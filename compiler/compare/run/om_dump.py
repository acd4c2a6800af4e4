"""The layer dump of a .om, matched by name to the tensors of its ONNX model."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from onnx2cann.compiler.compare.run.dump_file import DumpedTensor, read_outputs
from onnx2cann.compiler.compare.run.dump_folder import DumpFile, last_step, list_files
from onnx2cann.compiler.compare.run.dump_layouts import restored
from onnx2cann.compiler.compare.run.dump_names import NodeIndex
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import BOOL, I64
from onnx2cann.lowering.ir.tensor import Array

_VIEWS = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")  # they move no data, and so leave no file


class OutputNotDumped(Error):
    """A model's output is neither in the board's output files nor in the dump."""


class Match(NamedTuple):
    dumped: DumpedTensor
    nodes: list[str]
    tensors: list[str]  # the ONNX tensors that it may be, by its name


class OmDump:
    def __init__(self, steps: list[Path], graph: onnx.GraphProto) -> None:
        self.folder, self.step_count = last_step(steps), len(steps)
        self.index = NodeIndex(graph)
        self.files = list_files(self.folder)
        newest = {(file.node, file.task): file for file in self.files}
        self.matches = [match for file in sorted(newest.values()) for match in self._matches(file)]

    def outputs(self, want: Mapping[str, Array]) -> dict[str, Array]:
        """Finds the model's outputs by names and shapes alone: a choice by values could hide a fault."""
        return {name: self._output(name, like) for name, like in want.items()}

    def _output(self, name: str, like: Array) -> Array:
        sources = [name]
        while (source := self._viewed(sources[-1])) and source not in sources:
            sources.append(source)
        # Only the last file counts: an earlier part of a node may be right where its result is not.
        found = ((source, match) for source in sources for match in reversed(self.matches) if source in match.tensors)
        source, match = next(found, (name, None))
        array = restored(match.dumped, like, is_reshaped=source != name) if match and not match.tensors[1:] else None
        if array is None:
            cause = f"the board has no file for the output '{name}', and none in the dump in {self.folder} fits it"
            raise OutputNotDumped(cause, "give --against the folder of ais_bench's --output, with its output files")
        is_narrowed = like.dtype == I64 and np.can_cast(array.dtype, I64)
        return array.astype(like.dtype) if is_narrowed or like.dtype == BOOL else array

    def _viewed(self, tensor: str) -> str | None:
        node = self.index.nodes.get(self.index.producers.get(tensor, ""))
        return node.input[0] if node is not None and node.op_type in _VIEWS and node.input else None

    def _matches(self, file: DumpFile) -> list[Match]:
        outputs, named = read_outputs(file.path), self.index.members(file.node)
        matches = []
        for dumped in outputs:
            origin = self.index.members(dumped.original_node)
            if (members := origin or named) is None:
                continue
            nodes = members.nodes
            if members.is_part or (nodes[1:] and outputs[1:]):  # the order of its outputs is ATC's own
                tensors = self.index.results(nodes if outputs[1:] else nodes[-1:])
            else:
                index = dumped.original_index if origin else dumped.index
                tensors = list(filter(None, self.index.nodes[nodes[-1]].output[index : index + 1]))
            if named and set(nodes) <= set(named.nodes):
                nodes = named.nodes
            matches.append(Match(dumped, nodes, tensors))
        return matches
