"""CANN's runtime and aclnn as the emitted C++ sees them, as strict as the vendor's, with the simulator's kernels.

Device addresses and handles are numbers that point at nothing, so that touching one from the host crashes, as it
would on a board. Launched calls run only when their stream is synchronised.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from onnx2cann.compiler.run.host.converted_weights import converted_size, in_private_layout
from onnx2cann.compiler.run.host.faults import Faults, spoil
from onnx2cann.compiler.run.host.status import (
    CORE_EXCEPTION,
    FEATURE_NOT_SUPPORTED,
    FORBIDDEN_IN_CAPTURE,
    INNER_ERROR,
    INNER_NULL_POINTER,
    INVALID_DEVICE,
    INVALID_PARAMETER,
    NO_CONTEXT,
    REPEAT_INITIALIZE,
    STREAM_CAPTURED,
    STREAM_OF_ANOTHER_CONTEXT,
    Failure,
    require,
)
from onnx2cann.compiler.run.host.streams import Capture, Stream
from onnx2cann.compiler.run.memory import POISON, Memory
from onnx2cann.compiler.run.simulate.kernels import prepare
from onnx2cann.compiler.run.simulate.ties import needs_exact_sums
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Api, Op
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.declare.standing import uses_ai_cpu
from onnx2cann.lowering.ir.dtypes import ACL_TYPES, F16
from onnx2cann.lowering.ir.refusal import KernelFault, Refusal, Status
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import FORMATS, Array, Buffer, Tensor
from onnx2cann.lowering.ops.convolution import TAKE_CONVERTED_WEIGHTS
from onnx2cann.lowering.ops.convolution_weight import TransConvolutionWeight
from onnx2cann.lowering.target.chips import Chip

_BLOCK_SPAN = 2**40  # each allocation has this much address space to itself
_FIRST_ADDRESS = 2**61
_FIRST_HANDLE = 2**62
_DEFAULT_CONTEXT = _FIRST_HANDLE  # which aclrtSetDevice makes current, and nobody destroys
_DTYPES = {code: dtype for dtype, (_, code) in ACL_TYPES.items()}
_FORMATS = {code: name for name, code in FORMATS.items()}


@dataclass
class Executor:
    op: Op
    arguments: list[tuple[str, int]]  # the C type and handle of each object that must outlive it
    workspace_bytes: int
    repeatable: bool = False


class Device:
    """A method that is named after a C function implements it, and returns the handle that it creates."""

    def __init__(self, chip: Chip, faults: Faults | None = None) -> None:
        self._chip = chip
        self.faults = faults or Faults()
        self._initialised = False
        self._context = 0
        self._device_users = 0
        self._exact_sums = False
        self._blocks: dict[int, Array] = {}
        self._objects: dict[tuple[str, int], Any] = {}
        self._addresses: dict[Buffer, int] = {}
        self._measured: dict[Buffer, StaticShape] = {}
        self._numbers = count(1)

    def leaks(self) -> Counter[str]:
        """Returns how many things of each kind are still held."""
        held = Counter(kind for kind, _ in self._objects)
        held.update(memory=len(self._blocks), device=self._device_users, runtime=int(self._initialised))
        return Counter({kind: number for kind, number in held.items() if number > 0})

    def aclInit(self) -> None:
        require(not self._initialised, "aclInit was called before", REPEAT_INITIALIZE)
        self._initialised = True

    def aclFinalize(self) -> None:
        require(self._initialised, "aclInit was not called")
        self._initialised = False

    def aclrtSetDevice(self, device: int) -> None:
        require(self._initialised and device == 0, f"there is no initialised device {device}", INVALID_DEVICE)
        self._device_users += 1
        self._context = _DEFAULT_CONTEXT

    def aclrtResetDevice(self, device: int) -> None:
        require(self._device_users > 0 and device == 0, f"device {device} is not set", INVALID_DEVICE)
        self._device_users -= 1

    def aclrtCreateContext(self, device: int) -> int:
        require(self._device_users > 0 and device == 0, f"device {device} is not set", INVALID_DEVICE)
        self._context = self._create("aclrtContext", None)
        return self._context

    def aclrtSetCurrentContext(self, context: int) -> None:
        if context != _DEFAULT_CONTEXT:
            self._find("aclrtContext", context)
        self._context = context

    def aclrtGetCurrentContext(self) -> int:
        self._require_context()
        return self._context

    def aclrtDestroyContext(self, context: int) -> None:
        self._destroy("aclrtContext", context)

    def _require_context(self) -> None:
        is_current = self._context == _DEFAULT_CONTEXT or ("aclrtContext", self._context) in self._objects
        require(self._initialised and self._device_users > 0 and is_current, "there is no current context", NO_CONTEXT)

    def aclrtCreateStream(self) -> int:
        self._require_context()
        return self._create("aclrtStream", Stream(self._context))

    def _current_stream(self, handle: int) -> Stream:
        self._require_context()
        stream: Stream = self._find("aclrtStream", handle)
        require(stream.context == self._context, "the stream is not of the current context", STREAM_OF_ANOTHER_CONTEXT)
        return stream

    def aclrtSynchronizeStream(self, handle: int) -> None:
        stream = self._current_stream(handle)
        if stream.capture:
            stream.capture.forbid("waiting for the stream", STREAM_CAPTURED)
        queue = stream.queue
        try:
            for op in queue:
                self._execute(op)
        finally:
            queue.clear()

    def _execute(self, op: Op) -> None:
        memory = Memory()
        for tensor in (*op.inputs, *op.outputs):
            buffer = tensor.buffer
            data = self.memory(self._addresses[buffer], buffer.nbytes, CORE_EXCEPTION)
            memory.bind(buffer, data.view(buffer.dtype))
        try:
            if isinstance(op, Measuring):
                y = op.outputs[0]
                length = op.measure(self._chip, memory.view)
                self._measured[y.buffer] = op.with_length(y.type, length).static_shape
            else:
                kernel = prepare(op, self._chip, memory, self._exact_sums)
                kernel()
        except KernelFault as fault:
            raise Failure(CORE_EXCEPTION, f"{op.api.name}: {fault}") from None
        if op.api.name in self.faults.wrong:
            spoil(memory.view(op.outputs[0]))

    def aclrtDestroyStream(self, handle: int) -> None:
        self._require_context()
        stream = self._destroy("aclrtStream", handle)
        require(not stream.queue and not stream.capture, "the stream was not synchronised, or is being captured")

    def aclmdlRICaptureBegin(self, stream: int, mode: int) -> None:
        require(self._chip.captures_streams, f"{self._chip.name} cannot capture a stream", FEATURE_NOT_SUPPORTED)
        self._current_stream(stream).begin_capture(mode)

    def aclmdlRICaptureEnd(self, stream: int) -> int:
        return self._create("aclmdlRI", self._current_stream(stream).end_capture())

    def aclmdlRIExecuteAsync(self, instance: int, stream: int) -> None:
        capture: Capture = self._find("aclmdlRI", instance)
        require(capture.context == self._context, "the capture is of another context", STREAM_OF_ANOTHER_CONTEXT)
        self._current_stream(stream).launch(capture.ops, capture.blocks)

    def aclmdlRIDestroy(self, instance: int) -> None:
        self._destroy("aclmdlRI", instance)

    def _open_captures(self) -> list[Capture]:
        return [stream.capture for stream in self._all("aclrtStream") if stream.capture]

    def require_copies_allowed(self) -> None:
        """All threads count as the one that captures."""
        for capture in self._open_captures():
            if not capture.allows_copies:
                capture.forbid("aclrtMemcpy", FORBIDDEN_IN_CAPTURE)

    def aclrtMalloc(self, size: int) -> int:
        self._require_context()
        require(0 < size < _BLOCK_SPAN // 2, f"cannot allocate {size} bytes")
        number = next(self._numbers)
        self._blocks[number] = np.full(size, POISON, np.uint8)
        return _FIRST_ADDRESS + number * _BLOCK_SPAN

    def aclrtFree(self, address: int) -> None:
        self._require_context()
        number, start = divmod(address - _FIRST_ADDRESS, _BLOCK_SPAN)
        require(number in self._blocks and start == 0, "the address is not one that aclrtMalloc returned")
        captures = [*self._all("aclmdlRI"), *self._open_captures()]
        require(all(number not in capture.blocks for capture in captures), "a capture still uses the memory")
        del self._blocks[number]

    def memory(self, address: int, size: int, status: int = INVALID_PARAMETER) -> Array:
        """Returns the bytes at a device address, or fails with `status`."""
        number, start = divmod(address - _FIRST_ADDRESS, _BLOCK_SPAN)
        inside = number in self._blocks and start + size <= self._blocks[number].size
        require(inside, f"{size} bytes at {address:#x} are not inside one allocation", status)
        return self._blocks[number][start : start + size]

    def aclCreateTensor(
        self, shape: list[int], dtype: int, strides: list[int], offset: int, format: int, storage: list[int], data: int
    ) -> int:
        require(dtype in _DTYPES and format in _FORMATS, "the type or the format is unknown")
        require(min([offset, *shape, *strides, *storage]) >= 0, "a size, a stride or the offset is negative")
        require(data % 32 == 0, "the data pointer is not 32-byte aligned")
        buffer = Buffer("", _DTYPES[dtype], math.prod(storage))
        tensor = Tensor(buffer, tuple(shape), tuple(strides), offset, _FORMATS[format])
        require(len(strides) == len(shape) and tensor.end <= buffer.size, "the view reaches outside its storage")
        self.memory(data, buffer.nbytes)
        self._addresses[buffer] = data
        return self._create("aclTensor*", tensor)

    def view_shape(self, handle: int) -> StaticShape:
        """Implements aclGetViewShape. A call that measures its result changes the shape only once it has run."""
        tensor: Tensor = self._find("aclTensor*", handle)
        return self._measured.get(tensor.buffer, tensor.static_shape)

    def aclCreateTensorList(self, handles: list[int]) -> int:
        return self._create("aclTensorList*", {handle: self._find("aclTensor*", handle) for handle in handles})

    def aclCreateIntArray(self, values: list[int]) -> int:
        return self._create("aclIntArray*", values)

    def aclCreateFloatArray(self, values: list[float]) -> int:
        return self._create("aclFloatArray*", values)

    def aclCreateScalar(self, content: list[int], dtype: int) -> int:
        require(dtype in _DTYPES, "the type is unknown")
        return self._create("aclScalar*", np.array(content, np.uint8).view(_DTYPES[dtype]).item())

    def aclDestroyTensor(self, handle: int) -> None:
        self._destroy("aclTensor*", handle)

    def aclDestroyTensorList(self, handle: int) -> None:
        for tensor in self._destroy("aclTensorList*", handle):
            self.aclDestroyTensor(tensor)

    def aclDestroyIntArray(self, handle: int) -> None:
        self._destroy("aclIntArray*", handle)

    def aclDestroyFloatArray(self, handle: int) -> None:
        self._destroy("aclFloatArray*", handle)

    def aclDestroyScalar(self, handle: int) -> None:
        self._destroy("aclScalar*", handle)

    def aclSetAclOpExecutorRepeatable(self, handle: int) -> None:
        """Fails wherever the vendor's may. For the AI CPU, that is once its store of tasks overflows."""
        executor = self._find("aclOpExecutor*", handle)
        steps = l0_chain(executor.op, self._chip).steps
        copies = any(step.name == "ViewCopy" and step.unit is not Unit.NONE for step in steps)
        require(not copies, "an executor that copies memory cannot be repeated", INNER_ERROR)
        require(
            not isinstance(executor.op, Measuring), "an executor that finds a shape cannot be repeated", INNER_ERROR
        )
        require(not uses_ai_cpu(executor.op, self._chip), "an executor on the AI CPU cannot be repeated", INNER_ERROR)
        executor.repeatable = True

    def aclDestroyAclOpExecutor(self, handle: int) -> None:
        self._destroy("aclOpExecutor*", handle)

    def prepare(self, api: Api, arguments: list[Any]) -> tuple[int, int]:
        """Runs the first phase of an operator. Returns the executor and the size of its workspace."""
        self._require_context()
        typed = [(parameter.c_type, argument) for parameter, argument in zip(api.parameters, arguments)]
        handles = [(c_type, argument) for c_type, argument in typed if _is_handle(c_type) and argument != 0]
        op = Op.from_arguments(api, [self._decoded(c_type, argument) for c_type, argument in typed])
        try:
            op.validate(self._chip)
        except Refusal as refusal:
            raise Failure(refusal.status, str(refusal)) from None
        if isinstance(op, TransConvolutionWeight):
            op = op.replace(out=self._change_layout(arguments[-1]))
        if api.name in self.faults.failing_if_strided and not all(x.is_contiguous for x in op.inputs):
            raise Failure(INNER_NULL_POINTER, f"injected failure of {api.name} for a strided input")
        if needs_exact_sums(op):
            self._exact_sums = True
        kernels = [step for step in l0_chain(op, self._chip).steps if step.unit is not Unit.NONE]
        intermediates = [type for step in kernels[:-1] for type in step.results]  # the last kernel writes the output
        workspace = sum(type.static_nbytes for type in intermediates)
        return self._create("aclOpExecutor*", Executor(op, handles, workspace)), workspace

    def aclnnCalculateConvolutionWeightSize(self, handle: int, transposed: int, groups: int, dtype: int) -> int:
        shape = self._find("aclIntArray*", handle)
        has_the_form = len(shape) == 4 and not transposed and groups > 0 and _DTYPES.get(dtype) == F16
        require(has_the_form, "only a float16 weight of a forward 2D convolution converts", Status.INVALID_PARAMETER)
        require(self._chip.family in TAKE_CONVERTED_WEIGHTS, "this chip converts no weight", Status.INVALID_PARAMETER)
        return converted_size(shape)

    def _change_layout(self, handle: int) -> Tensor:
        """Makes the aclTensor that of a converted weight, as the vendor's first phase does."""
        plain = self._find("aclTensor*", handle)
        converted = self._objects["aclTensor*", handle] = in_private_layout(plain)
        self._addresses[converted.buffer] = self._addresses[plain.buffer]
        return converted

    def launch(self, api: Api, workspace: int, workspace_bytes: int, handle: int, stream: int) -> None:
        """Runs the second phase, which spends an executor that is not repeatable."""
        executor = self._find("aclOpExecutor*", handle)
        if not executor.repeatable:
            self.aclDestroyAclOpExecutor(handle)
        require(executor.op.plain_api.op is api.op, "the executor is another operator's", Status.INVALID_PARAMETER)
        require(workspace_bytes >= executor.workspace_bytes, "the workspace is too small", Status.INVALID_PARAMETER)
        if workspace_bytes > 0:
            self.memory(workspace, workspace_bytes, Status.INVALID_PARAMETER)
        for kind, argument in executor.arguments:
            self._find(kind, argument)
        addresses = [self._addresses[x.buffer] for x in (*executor.op.inputs, *executor.op.outputs)]
        if workspace_bytes > 0:
            addresses.append(workspace)
        self._current_stream(stream).launch([executor.op], set(map(_block_of, addresses)))

    def _decoded(self, c_type: str, argument: Any) -> Any:
        """Returns a C argument as a declaration takes it."""
        if c_type == "aclDataType":
            return _DTYPES.get(argument)
        if not _is_handle(c_type):
            return argument
        if argument == 0:
            return None
        found = self._find(c_type, argument)
        return found.values() if c_type == "aclTensorList*" else found

    def _create(self, kind: str, content: Any) -> int:
        handle = _FIRST_HANDLE + 64 * next(self._numbers)
        self._objects[kind, handle] = content
        return handle

    def _all(self, kind: str) -> list[Any]:
        return [content for (its_kind, _), content in self._objects.items() if its_kind == kind]

    def _find(self, kind: str, handle: int) -> Any:
        status = Status.INVALID_PARAMETER if handle else Status.NULL_POINTER
        require((kind, handle) in self._objects, f"the {kind} is null, spent or destroyed", status)
        return self._objects[kind, handle]

    def _destroy(self, kind: str, handle: int) -> Any:
        self._find(kind, handle)
        return self._objects.pop((kind, handle))


def _is_handle(c_type: str) -> bool:
    return c_type.startswith("acl") and c_type.endswith("*")


def _block_of(address: int) -> int:
    return (address - _FIRST_ADDRESS) // _BLOCK_SPAN
