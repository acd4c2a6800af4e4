"""onnx2cann as an ONNX backend: `prepare(model).run([...])` runs the model's aclnn calls in the simulator."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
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
    """Compiling for its value gives a static program, and needs no bound."""
    return x.dtype.kind == "i" and x.size <= _LARGEST_FIXED_INPUT


class _Prepared(base.BackendRep):
    """Compiles at the first run, and again when a shape, or an input that decides one, changes."""

    def __init__(self, model: onnx.ModelProto, options: Options) -> None:
        self._model, self._options = load_model(model), options
        self._types = {name: dtype for name, (dtype, _) in declared_inputs(self._model).items()}
        self._fixed: set[str] = set()
        self._compiled: tuple[Hashable, Program] | None = None

    def run(self, inputs: Any, **unused: Any) -> tuple[Any, ...]:
        if isinstance(inputs, Mapping):
            fits = inputs.keys() == self._types.keys()
        else:
            arrays = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            fits, inputs = len(arrays) == len(self._types), dict(zip(self._types, arrays))
        if not fits:
            raise Error(f"the model takes the inputs {list(self._types)}", "give one array for each")
        feeds = {name: converted(name, inputs[name], dtype) for name, dtype in self._types.items()}
        program = self._program_for(feeds)
        outputs = program.run({name: array for name, array in feeds.items() if name not in self._fixed})
        return base.namedtupledict("Outputs", list(outputs))(*outputs.values())

    def _program_for(self, feeds: Mapping[str, Array]) -> Program:
        key = tuple((x.shape, x.tobytes() if name in self._fixed else None) for name, x in feeds.items())
        if self._compiled is None or self._compiled[0] != key:
            options = replace(self._options, input_shapes={name: x.shape for name, x in feeds.items()})
            constants = {name: feeds[name].copy() for name in self._fixed}
            graphs = import_graphs(self._model, options, constants)
            if deciding := {name for name in inputs_behind_sizes(graphs[0]) if _is_a_shape(feeds[name])}:
                self._fixed |= deciding
                return self._program_for(feeds)
            try:
                self._compiled = key, Program(lower_graphs(graphs, options))
            except LoweringError as error:
                deciding = {name for blocker in error.blockers for name in blocker.deciding_inputs}
                if not deciding or any(feeds[name].size > _LARGEST_FIXED_INPUT for name in deciding):
                    raise
                self._fixed |= deciding
                return self._program_for(feeds)
        return self._compiled[1]


class Backend(base.Backend):
    """Further keywords are the options of `onnx2cann.compile`, such as `soc`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> base.BackendRep:
        if not cls.supports_device(device):
            raise Error(f"the backend has no device '{device}'", "choose CPU, where the simulator runs")
        known = {name: value for name, value in options.items() if name not in ("rtol", "atol")}  # onnx's test runner
        return _Prepared(model, Options.named(known))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        make = onnx.helper
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs)))
        types = [make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(x.dtype), None) for n, x in feeds.items()]
        results = [make.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = [make.make_opsetid("", options.pop("opset_version", NEWEST_OPSET))]
        model = make.make_model(make.make_graph([node], "node", types, results), opset_imports=opsets)
        return cls.prepare(model, device, **options).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
