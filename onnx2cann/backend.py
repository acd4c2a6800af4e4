"""onnx2cann as an ONNX backend: `prepare(model).run([...])` runs the model's aclnn calls in the simulator."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import import_graphs, lower_graphs
from onnx2cann.compiler.program import Program
from onnx2cann.compiler.run.feeds import converted
from onnx2cann.errors import Error, LoweringError
from onnx2cann.lowering.build.evaluate import inputs_behind_sizes
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.read.interface import declared_inputs
from onnx2cann.passes.read.load import load_model
from onnx2cann.passes.schema import NEWEST_OPSET

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_LARGEST_FIXED_INPUT = 64  # elements; anything larger is data, and must flow through the calls


def _is_a_shape(x: Array) -> bool:
    """Whether an input looks like a shape. Compiling for its value gives a static program, which needs no bound."""
    return x.dtype.kind == "i" and x.size <= _LARGEST_FIXED_INPUT


class _Compiled(NamedTuple):
    key: Hashable  # the shapes, and the values of the fixed inputs, that it was compiled for
    program: Program


class _Prepared(base.BackendRep):
    """Compiles at the first run, and again when a shape, or an input that decides one, changes."""

    def __init__(self, model: onnx.ModelProto, options: Options) -> None:
        self._model, self._options = load_model(model), options
        self._types = {name: dtype for name, (dtype, _) in declared_inputs(self._model).items()}
        self._fixed: set[str] = set()  # the inputs that are compiled in as constants
        self._compiled: _Compiled | None = None

    def run(self, inputs: Any, **unused: Any) -> tuple[Any, ...]:
        inputs = self._by_name(inputs)
        feeds = {name: converted(name, inputs[name], dtype) for name, dtype in self._types.items()}
        program = self._program_for(feeds)
        outputs = program.run({name: array for name, array in feeds.items() if name not in self._fixed})
        return base.namedtupledict("Outputs", list(outputs))(*outputs.values())

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            if inputs.keys() == self._types.keys():
                return inputs
        else:
            arrays = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(arrays) == len(self._types):
                return dict(zip(self._types, arrays))
        raise Error(f"the model takes the inputs {list(self._types)}", "give one array for each")

    def _program_for(self, feeds: Mapping[str, Array]) -> Program:
        """Returns a program for these inputs, after fixing those that the lowering needs to be constant."""
        key = tuple((x.shape, x.tobytes() if name in self._fixed else None) for name, x in feeds.items())
        if self._compiled is not None and self._compiled.key == key:
            return self._compiled.program
        options = replace(self._options, input_shapes={name: x.shape for name, x in feeds.items()})
        constants = {name: feeds[name].copy() for name in self._fixed}
        graphs = import_graphs(self._model, options, constants)
        shape_inputs = {name for name in inputs_behind_sizes(graphs[0]) if _is_a_shape(feeds[name])}
        if shape_inputs:
            self._fixed |= shape_inputs
            return self._program_for(feeds)
        try:
            program = Program(lower_graphs(graphs, options))
        except LoweringError as error:
            deciding = {name for blocker in error.blockers for name in blocker.deciding_inputs}
            if not deciding or any(feeds[name].size > _LARGEST_FIXED_INPUT for name in deciding):
                raise
            self._fixed |= deciding
            return self._program_for(feeds)
        self._compiled = _Compiled(key, program)
        return program


class Backend(base.Backend):
    """Further keywords are the options of `onnx2cann.compile`, such as `soc`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> base.BackendRep:
        if not cls.supports_device(device):
            raise Error(f"the backend has no device '{device}'", "choose CPU, where the simulator runs")
        for tolerance in ("rtol", "atol"):  # onnx's test runner passes these
            options.pop(tolerance, None)
        return _Prepared(model, Options.named(options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        input_names = [name for name in node.input if name]
        feeds = {name: np.asarray(x) for name, x in zip(input_names, inputs)}
        graph_inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in feeds.items()
        ]
        graph_outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = [helper.make_opsetid("", options.pop("opset_version", NEWEST_OPSET))]
        model = helper.make_model(helper.make_graph([node], "node", graph_inputs, graph_outputs), opset_imports=opsets)
        return cls.prepare(model, device, **options).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
