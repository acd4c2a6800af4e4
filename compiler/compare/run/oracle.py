"""onnxruntime on the user's original model: the only place where it is used."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import onnx
import onnxruntime

from onnx2cann.compiler.compare.run.repairs import repairs
from onnx2cann.compiler.compare.run.unsigned_weights import with_unsigned_weights
from onnx2cann.compiler.run.native.library import thread_count
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.read.interface import declared_inputs
from onnx2cann.passes.read.load import ModelFile

ORACLE_VERSION: str = onnxruntime.__version__
_ONLY_FATAL = 4  # of its log; what it refuses comes back as an exception too


class OracleFailure(Error):
    """onnxruntime cannot open or run a model."""


class OracleLacksOperator(OracleFailure):
    """The model is sound as far as anyone knows, but onnxruntime has no kernel for a part of it."""


class Oracle:
    """Computes the named tensors, which need not be outputs of the model."""

    def __init__(self, model: ModelFile, names: Sequence[str]) -> None:
        model = with_unsigned_weights(model)
        self._label, self._names = model.label, list(names)
        self._input_types = {name: declared.dtype for name, declared in declared_inputs(model).items()}
        self._placeholders = {  # onnxruntime insists on the inputs that --out-nodes cuts off
            name: np.zeros([size if isinstance(size, int) else 1 for size in shape or ()], dtype)
            for name, (dtype, shape) in declared_inputs(model).items()
        }
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ONLY_FATAL
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = thread_count()  # so that the processes of --jobs share the cores
        options.enable_cpu_mem_arena = False  # it would keep the largest run's memory
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the simulator runs next
        if model.path:
            folder = str(model.path.parent.absolute())
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        self.repairs: list[str] = []
        try:
            self._session = self._open(model.proto, options)
        except Exception as problem:  # its errors share no narrower base
            self._session = self._open_repaired(model.proto, options) or self._refuse(problem)

    def _open(self, proto: onnx.ModelProto, options: Any) -> Any:
        present = {output.name for output in proto.graph.output}
        added = [onnx.ValueInfoProto(name=name) for name in self._names if name not in present]
        # Protobuf merges concatenated messages, which adds the outputs without copying the model.
        content = proto.SerializeToString() + onnx.ModelProto(graph={"output": added}).SerializeToString()
        # Its fallback would print to standard output, and has no other provider to try.
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"], enable_fallback=0)

    def _open_repaired(self, proto: onnx.ModelProto, options: Any) -> Any:
        repaired = copy.deepcopy(proto)
        for repair in repairs(repaired):
            self.repairs.append(repair)
            with suppress(Exception):
                return self._open(repaired, options)
        return None

    def _refuse(self, problem: Exception) -> NoReturn:
        raise self._failure("open", problem) from None

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        options = onnxruntime.RunOptions()
        options.log_severity_level = _ONLY_FATAL
        options.only_execute_path_to_fetches = True
        with np.errstate(over="ignore"):
            dense = self._placeholders | {
                name: np.asarray(x, self._input_types[name], "C") for name, x in feeds.items()
            }
        try:
            arrays = self._session.run(self._names, dense, options)
        except Exception as problem:
            raise self._failure("run", problem) from None
        return dict(zip(self._names, arrays))

    def _failure(self, action: str, problem: Exception) -> Error:
        reason = " ".join(str(problem).split())
        lacks_operator = "NOT_IMPLEMENTED" in reason or "is not a registered function/op" in reason
        cause = f"onnxruntime cannot {action} {self._label}, so there is nothing to compare with"
        next_step = "give a float32 export of the model with --reference; `onnx2cann run` needs no onnxruntime"
        if "for the following indices" in reason or "Invalid rank for input" in reason:
            next_step = "give a reference whose inputs have the same shapes as the model's"
        return (OracleLacksOperator if lacks_operator else OracleFailure)(cause, next_step, [reason])
