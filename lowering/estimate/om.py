"""An estimate of the time of the .om that ATC would build from the same model. Nothing here was measured by us."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnx2cann.lowering.declare.l0 import CHANNEL_BLOCK, Step, Unit, in_channel_blocks
from onnx2cann.lowering.estimate.cost import CUBE_DEPTH_BYTES, CUBE_SIDE, StepCost
from onnx2cann.lowering.estimate.om_fusion import Layer, fuse, has_fixpipe
from onnx2cann.lowering.estimate.tiling import VECTOR_BYTES
from onnx2cann.lowering.ir.sizes import ceil_div, high
from onnx2cann.lowering.ir.tensor import Storage, Tensor
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.copies import Cast
from onnx2cann.lowering.ops.elementwise import Elementwise
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import Chip

_SMALL_CHANNEL_BLOCK = 4  # of the first convolution, under ATC's --enable_small_channel
_AT_BORDERS = ("Contiguous", "TransData", "ViewCopy")  # steps that a graph needs only where a layout changes


class Constants(NamedTuple):
    """What is fitted: each kernel's fixed cost, and the share of its peak rate that each unit reaches."""

    launch_seconds: float
    cube_efficiency: float
    vector_efficiency: float
    memory_efficiency: float


FITTED = Constants(launch_seconds=2.6e-6, cube_efficiency=0.81, vector_efficiency=0.27, memory_efficiency=0.56)
CALIBRATED_CHIP = "Ascend310P3"  # benchmarks/published.py fits the constants to its figures


@dataclass(frozen=True)
class Kernel:
    """One kernel of the .om, with its times at the peak rates."""

    name: str
    cube_seconds: float
    vector_seconds: float
    memory_seconds: float
    runs: int = 1  # a .om has a loop's kernels once for each step

    def seconds(self, constants: Constants = FITTED) -> float:
        compute = self.cube_seconds / constants.cube_efficiency + self.vector_seconds / constants.vector_efficiency
        return self.runs * (constants.launch_seconds + max(compute, self.memory_seconds / constants.memory_efficiency))


def is_calibrated(chip: Chip) -> bool:
    return chip.name == CALIBRATED_CHIP


def om_seconds(routine: Routine, chip: Chip, int8_nodes: Collection[str] = ()) -> float:
    """Returns the estimate. The products of the ONNX nodes in `int8_nodes`, or of what those quantise, run in INT8."""
    return sum((kernel.seconds() for kernel in om_kernels(routine, chip, int8_nodes)), 0.0)


def om_kernels(routine: Routine, chip: Chip, int8_nodes: Collection[str] = (), aipp: bool = False) -> list[Kernel]:
    """Returns the kernels. With `aipp`, a first convolution reads the image's bytes itself, in small channel blocks."""
    return list(_Costing(chip, aipp).kernels(fuse(routine, chip, int8_nodes)))


class _Costing:
    """Costs the fused kernels, and the conversions between them."""

    def __init__(self, chip: Chip, aipp: bool) -> None:
        self._chip = chip
        self._aipp = aipp
        self._converted: set[tuple[str, Tensor, tuple[Layer, ...]]] = set()  # readers share each conversion

    def kernels(self, fused: list[list[Layer]]) -> Iterator[Kernel]:
        for layers in fused:
            yield from (replace(kernel, runs=layers[0].cost.runs) for kernel in self._with_conversions(layers))

    def _with_conversions(self, layers: list[Layer]) -> Iterator[Kernel]:
        last = layers[-1]
        if len(layers) == 1 and _casts_an_input(last) and all(map(self._has_aipp, last.readers)):
            return
        for layer in layers:
            yield from self._conversions(layer)
        if not layers[0].free:
            yield self._kernel(layers)
        if last.is_output and last.blocked:
            y = last.op.outputs[0]
            yield self._moving("TransData", y, _nbytes(y, blocked=True) + _nbytes(y))

    def _has_aipp(self, layer: Layer) -> bool:
        if not self._aipp or not isinstance(layer.op, Convolution):
            return False
        return all(map(_casts_an_input, layer.writers.get(layer.op.x, [])))

    def _conversions(self, layer: Layer) -> Iterator[Kernel]:
        """Yields the kernels that bring the layer's inputs into the form that it takes."""
        if self._has_aipp(layer):
            return
        for x, writers in _from_other_kernels(layer):
            left_in_blocks = any(writer.blocked for writer in writers)
            stays_in_blocks = layer.blocked and layer.finds_in_blocks(x)
            needed = []
            if left_in_blocks and not stays_in_blocks:
                needed.append(("TransData from blocks", 2 * _nbytes(x)))
            if not x.is_contiguous and 0 not in x.strides:  # a Split or a Transpose; a broadcast is free
                needed.append(("Copy", 2 * _nbytes(x)))
            if layer.blocked and not stays_in_blocks:
                needed.append(("TransData", _nbytes(x) + _nbytes(x, blocked=True)))
            if layer.int8 and not _quantised_by(writers):
                needed.append(("Quant", _nbytes(x, layer.blocked) + _nbytes(x, layer.blocked, int8=True)))
            for name, moved in needed:
                if (key := (name, x, tuple(writers))) not in self._converted:
                    self._converted.add(key)
                    yield self._moving(name, x, moved)

    def _moving(self, name: str, x: Tensor, moved: int) -> Kernel:
        """Returns a kernel that makes one pass over `x`."""
        from_outside = _nbytes(x) if x.buffer.storage is Storage.INPUT else 0
        return Kernel(name, 0, self._pass_seconds(x), self._memory_seconds(from_outside, moved - from_outside))

    def _kernel(self, layers: list[Layer]) -> Kernel:
        first, last = layers[0], layers[-1]
        cube = vector = 0.0
        from_outside = activations = 0
        for layer in layers:
            if not layer.free:
                cube += self._cube_seconds(layer)
                vector += sum(cost.compute_seconds for cost in layer.cost.steps if _is_vector_work(cost))
            weights = (x for x in layer.op.inputs if x.buffer.storage is Storage.WEIGHT)
            from_outside += sum(_nbytes(x, int8=layer.int8) for x in weights)
            for x, writers in _from_other_kernels(layer):
                if self._has_aipp(layer):
                    from_outside += _nbytes(x, int8=True)
                elif writers or layer.blocked:
                    activations += _nbytes(x, layer.blocked, layer.int8)
                else:
                    from_outside += _nbytes(x)

        int8_readers = [reader for reader in last.readers if reader.int8 and _quantised_by([last])]
        for y in last.op.outputs:
            if int8_readers:
                activations += _nbytes(y, last.blocked, int8=True)
            if last.is_output or not int8_readers or int8_readers != last.readers:
                activations += _nbytes(y, last.blocked)
        if not has_fixpipe(self._chip):
            if first.int8:
                vector += self._pass_seconds(first.op.outputs[0])  # to dequantise
            if int8_readers:
                vector += self._pass_seconds(last.op.outputs[0])
        name = "+".join(type(layer.op).__name__ for layer in layers)
        return Kernel(name, cube, vector, self._memory_seconds(from_outside, activations))

    def _cube_seconds(self, layer: Layer) -> float:
        seconds = 0.0
        for cost in layer.cost.steps:
            if (products := cost.step.products) is None:
                continue
            depth = CUBE_DEPTH_BYTES // (1 if layer.int8 else cost.step.inputs[0].type.dtype.itemsize)
            times, m, k, n = products
            if isinstance(layer.op, Convolution) and layer.op.x.size:
                # Narrow groups share a block, and the channels at each tap are padded to whole blocks.
                groups, taps = layer.op.groups, math.prod(layer.op.kernel_shape)
                packed = min(groups, max(1, CHANNEL_BLOCK // (k // taps)))
                block = _SMALL_CHANNEL_BLOCK if self._has_aipp(layer) else depth
                times, n = times // groups * ceil_div(groups, packed), n * packed
                k = ceil_div(k // taps * packed, block) * block * taps
            blocks = times * ceil_div(m, CUBE_SIDE) * ceil_div(k, depth) * ceil_div(n, CUBE_SIDE)
            seconds += ceil_div(blocks, self._chip.cube_cores) / (self._chip.clock_mhz * 1e6)
        return seconds

    def _pass_seconds(self, x: Tensor) -> float:
        return _nbytes(x) / (VECTOR_BYTES * self._chip.vector_cores * self._chip.clock_mhz * 1e6)

    def _memory_seconds(self, from_outside: int, activations: int) -> float:
        """Weights and the model's inputs come from main memory, as do the activations that L2 cannot hold."""
        in_l2 = min(activations, self._chip.l2_mib * 2**20)
        return (from_outside + activations - in_l2) / self._chip.memory_bandwidth + in_l2 / self._chip.l2_bandwidth


def _from_other_kernels(layer: Layer) -> list[tuple[Tensor, list[Layer]]]:
    """Returns the inputs that the layer reads from memory, other than weights, each with its writers."""
    return [(x, writers) for x, writers in layer.writers.items() if not writers or writers[-1] not in layer.kernel]


def _casts_an_input(layer: Layer) -> bool:
    return isinstance(layer.op, Cast) and layer.op.inputs[0].buffer.storage is Storage.INPUT


def _quantised_by(writers: list[Layer]) -> bool:
    """Whether the writers of a tensor can quantise it too. TbeEltwiseQuantFusionPass joins element-wise ones."""
    return bool(writers) and all(w.kernel[0].is_product or isinstance(w.op, Elementwise) for w in writers)


def _is_vector_work(cost: StepCost) -> bool:
    return cost.step.unit is not Unit.CUBE and cost.step.name not in _AT_BORDERS and not _is_constant(cost.step)


def _is_constant(x: Step | Tensor) -> bool:
    if isinstance(x, Tensor):
        return x.buffer.storage is Storage.WEIGHT
    return all(map(_is_constant, x.inputs))


def _nbytes(x: Tensor, blocked: bool = False, int8: bool = False) -> int:
    width = 1 if int8 else x.dtype.itemsize
    if blocked and x.rank > 2:
        return in_channel_blocks(x.type.bound, CUBE_DEPTH_BYTES // width).static_size * width
    return high(x.size) * width
