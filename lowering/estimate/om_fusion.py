"""Groups a routine's calls into the kernels that ATC would likely make of them. docs/estimate.md lists the rules."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from onnx2cann.lowering.declare.l0 import CHANNEL_BLOCK, Unit
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import at_bounds
from onnx2cann.lowering.estimate.cost import CUBE_DEPTH_BYTES, CallCost, estimate_calls
from onnx2cann.lowering.estimate.om_siblings import unmerged
from onnx2cann.lowering.ir.sizes import high
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.activations import Clamp, LeakyRelu, Prelu, Relu, Silu
from onnx2cann.lowering.ops.arithmetic import Add, Adds, Div, Muls
from onnx2cann.lowering.ops.assembly import Cat, ConstantPadNd
from onnx2cann.lowering.ops.average_pooling import GlobalAveragePool
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.copies import Cast, Copy
from onnx2cann.lowering.ops.elementwise import Elementwise
from onnx2cann.lowering.ops.maths import Round
from onnx2cann.lowering.ops.matmul import MatrixProduct
from onnx2cann.lowering.ops.normalization import BatchNorm
from onnx2cann.lowering.ops.pooling import Pool
from onnx2cann.lowering.ops.upsample import Upsample
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import A2, A3, BEFORE_950, F310B, F310P, F910, F950, Chip, Family

_ELEMENTWISE = (Elementwise, Cast, BatchNorm)
_TAKE_BLOCKS = (*_ELEMENTWISE, Convolution, Pool, GlobalAveragePool, Upsample, ConstantPadNd, Copy)
_FOLD_INTO_WEIGHTS = (BatchNorm, Muls, Adds)
_ROUNDING = (Div, Muls, Adds, Round, Clamp, Cast)  # the calls that quantise and dequantise
_ACTIVATIONS = (Relu, LeakyRelu, Prelu, Cast)
# What the output unit (fixpipe) applies as results leave the cube, and what else can follow them in the same kernel.
_FIXPIPE: dict[Family, tuple[type[Op], ...]] = {
    F310B: (*_ACTIVATIONS, Add, Clamp),
    A2: _ACTIVATIONS,
    A3: _ACTIVATIONS,
    F950: _ACTIVATIONS,
}
_FOLLOW_THE_CUBE: dict[Family, tuple[type[Op], ...]] = {F310B: (Silu,), F310P: _ELEMENTWISE, F910: _ELEMENTWISE}


@dataclass(eq=False)
class Layer:
    """A call, with its place in the data flow and in the fused graph."""

    op: Op  # at its bounds
    cost: CallCost
    int8: bool
    writers: dict[Tensor, list["Layer"]]  # of each input that is not a weight
    readers: list["Layer"] = field(default_factory=list)
    kernel: list["Layer"] = field(default_factory=list)  # the layers that run as one with it, itself among them
    blocked: bool = False  # whether it works in the cube's layout, NC1HWC0
    free: bool = False  # whether it takes no time: it is folded, done by the fixpipe, or a Concat without a copy
    is_output: bool = False  # whether the model returns its result

    @property
    def is_product(self) -> bool:
        return isinstance(self.op, Convolution | MatrixProduct)

    def is_read_as_image(self, x: Tensor) -> bool:
        """Whether `x` is the layer's result or some of its channels, with no Reshape or Transpose between."""
        y = self.op.outputs[0]
        return x.rank == y.rank and x.shape[2:] == y.shape[2:] and x.strides[1:] == y.strides[1:]

    def finds_in_blocks(self, x: Tensor) -> bool:
        """Whether the input `x` arrives in the cube's layout."""
        writers = self.writers[x]
        return bool(writers) and all(writer.blocked and writer.is_read_as_image(x) for writer in writers)


def has_fixpipe(chip: Chip) -> bool:
    return chip.family in _FIXPIPE


def fuse(routine: Routine, chip: Chip, int8_nodes: Collection[str] = ()) -> list[list[Layer]]:
    """Returns the layers of each kernel. A Concat that needs no copy stands alone, and is `free`."""
    layers = _data_flow(routine, chip, frozenset(int8_nodes))
    for layer in layers:
        layer.blocked = chip.family in BEFORE_950 and _works_in_blocks(layer)
        if isinstance(layer.op, Cat):
            layer.free = _needs_no_copy(layer, layer.op)
        if (earlier := _sole_source(layer)) and _can_join(layer, earlier.kernel, chip):
            layer.free = _is_free_after(layer, earlier.kernel, chip)
            layer.kernel = earlier.kernel
        layer.kernel.append(layer)
    return [layer.kernel for layer in layers if layer.kernel[0] is layer]


def _data_flow(routine: Routine, chip: Chip, int8_nodes: frozenset[str]) -> list[Layer]:
    """Returns a layer for each call that runs on the device, linked to those whose results it reads."""
    layers = []
    written: dict[Buffer, dict[tuple[int, int], Layer]] = defaultdict(dict)  # the last writer of each span
    quantised: set[Buffer] = set()
    routine, needless_copies = unmerged(routine)
    for call, cost in zip(routine.calls, estimate_calls(routine, chip)):
        if cost.unit is Unit.NONE:
            continue
        op = at_bounds(call.op).map_tensors(lambda x: x.with_format("ND"))  # so that equal views compare equal
        writers = {x: _overlapping(written[x.buffer], x) for x in op.inputs if x.buffer.storage is not Storage.WEIGHT}
        layer = Layer(op, cost, int8=False, writers=writers)
        reads_codes = any(x.buffer in quantised for x in op.inputs[:2])
        is_named = not int8_nodes.isdisjoint(call.nodes)
        rounds = isinstance(op, _ROUNDING) and (is_named or (reads_codes and isinstance(op, Cast)))
        if rounds or call in needless_copies:
            # The .om rounds inside the kernels on either side, so the readers see the writer from before.
            [y] = op.outputs
            if rounds:
                quantised.add(y.buffer)
            written[y.buffer].update((y.span, writer) for writer in writers.get(op.inputs[0], [])[-1:])
            continue
        quantised.difference_update(y.buffer for y in op.outputs)
        layer.int8 = layer.is_product and (is_named or reads_codes)
        for writer in dict.fromkeys(writer for each in writers.values() for writer in each):
            writer.readers.append(layer)
        for y in op.outputs:
            start, end = y.span
            spans = written[y.buffer]
            for covered in [span for span in spans if start <= span[0] and span[1] <= end]:
                del spans[covered]
            spans[y.span] = layer
        layers.append(layer)
    for buffer, spans in written.items():  # only the last writers count, since calls in place share a buffer
        if buffer.storage is Storage.OUTPUT:
            for layer in spans.values():
                layer.is_output = True
    return layers


def _overlapping(spans: dict[tuple[int, int], Layer], x: Tensor) -> list[Layer]:
    start, end = x.span
    return [layer for span, layer in spans.items() if span[0] < end and start < span[1]]


def _works_in_blocks(layer: Layer) -> bool:
    """The cube's layout spreads from each convolution, through the operators that take it."""
    op = layer.op
    if isinstance(op, Convolution):
        return True
    takes_blocks = _joins_whole_blocks(op, CHANNEL_BLOCK) if isinstance(op, Cat) else isinstance(op, _TAKE_BLOCKS)
    return takes_blocks and any(map(layer.finds_in_blocks, layer.writers))


def _joins_whole_blocks(op: Cat, block: int) -> bool:
    return op.out.rank >= 4 and op.dim == 1 and all(high(x.shape[1]) % block == 0 for x in op.tensors[:-1])


def _needs_no_copy(layer: Layer, op: Cat) -> bool:
    """Whether the kernels before a Concat can write straight into its result."""
    sources = []
    for x in op.tensors:
        writers = layer.writers.get(x, [])
        if len(writers) != 1 or writers[0].op.outputs[0].type != x.type or isinstance(writers[0].op, Cat):
            return False  # a weight, an input, a Split, a Reshape or another Concat
        sources += writers
    if len(set(sources)) < len(sources):
        return False
    block = 2 * CHANNEL_BLOCK if any(reader.int8 for reader in layer.readers) else CHANNEL_BLOCK
    if _joins_whole_blocks(op, block) and all(isinstance(source.kernel[0].op, Convolution) for source in sources):
        return True
    is_outermost = all(high(length) == 1 for length in op.out.shape[: op.dim])
    return is_outermost and all(high(x.nbytes) % CUBE_DEPTH_BYTES == 0 for x in op.tensors)


def _sole_source(layer: Layer) -> Layer | None:
    """Returns a layer whose whole result only this one reads. A matrix product's kernel is preferred."""
    sources = [
        writer
        for x, writers in layer.writers.items()
        for writer in writers
        if writer.readers == [layer] and writer.op.outputs == [x] and writer.kernel[-1] is writer
        if not writer.is_output and writer.cost.runs == layer.cost.runs
    ]
    return max(sources, key=lambda source: source.kernel[0].is_product, default=None)


def _can_join(layer: Layer, kernel: list[Layer], chip: Chip) -> bool:
    if not isinstance(layer.op, _ELEMENTWISE):
        return False
    if kernel[0].is_product:
        return _is_free_after(layer, kernel, chip) or isinstance(layer.op, _FOLLOW_THE_CUBE.get(chip.family, ()))
    return isinstance(kernel[0].op, _ELEMENTWISE) and chip.family is not F950


def _is_free_after(layer: Layer, kernel: list[Layer], chip: Chip) -> bool:
    first, *others = kernel
    if not first.is_product:
        return False
    if all(isinstance(each.op, _FOLD_INTO_WEIGHTS) for each in (*others, layer)):
        return True
    return all(other.free for other in others) and isinstance(layer.op, _FIXPIPE.get(chip.family, ()))
