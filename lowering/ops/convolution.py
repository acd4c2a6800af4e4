"""aclnnConvolution: forward and transposed, over one to three spatial axes."""

from collections.abc import Sequence
from math import prod
from typing import Any

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Products, Step, in_channel_blocks
from onnx2cann.lowering.declare.op import aclnn
from onnx2cann.lowering.declare.parameters import Int8, Ints, SizeArray, c_name, result
from onnx2cann.lowering.declare.reports import Doubt, Report
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, widened
from onnx2cann.lowering.ir.refusal import Status
from onnx2cann.lowering.ir.sizes import Size, static, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.cube import CubeMath, CubeOp, rounded_to_fp16
from onnx2cann.lowering.reference.convolution import Pads, convolve, convolve_transposed
from onnx2cann.lowering.target.chips import A2, A3, BEFORE_950, F310B, F310P, F910, F950, SINCE_A2, Chip

MAX_PORTABLE_SIDE = 4096  # the longest side of an input that every chip takes; the 310P sets it
TAKE_CONVERTED_WEIGHTS = F310P  # every other chip refuses a FRACTAL_Z weight (CheckConv2dWithWeightFZ)
_BLOCK_BYTES = 32  # of channels, in the NC1HWC0 layout
_L1_BYTES = 512 * 1024  # on the A2 and A3


@aclnn("aclnnConvolution", "aclnn_convolution.h", "ops-nn/conv/convolution_forward", unlisted=F910)
class Convolution(CubeOp):
    """A convolution, forward or transposed.

    `padding` has one value an axis, or two: top, bottom, left, right, which is not ONNX's order.

    The weight is [out, in / groups, ...], or [in, out / groups, ...] if transposed. Only the forms with one dtype
    and the channels first are declared.
    """

    x: Tensor = c_name("input")
    weight: Tensor
    bias: Tensor | None
    stride: Ints
    padding: SizeArray
    dilation: Ints
    transposed: bool
    output_padding: Ints | None
    groups: int
    out: Tensor = result("output")
    cube_math_type: Int8

    reports = (
        Report(
            F310B,
            f"may give wrong numbers for an input wider than {MAX_PORTABLE_SIDE}",
            "toolkit 8.1, impl/conv2d.py",
            lambda op: op.x.shape[-1] > MAX_PORTABLE_SIDE,
        ),
        Doubt(
            F310B,
            "is not documented for float32 with cubeMathType 0, which --precision hf32 and fp16 avoid",
            "ops-nn/conv/convolution_forward, aclnnConvolution.md",
            lambda op: op.x.dtype == F32 and op.mode == CubeMath.KEEP_DTYPE,
        ),
    )

    @property
    def mode(self) -> int:
        return self.cube_math_type

    @property
    def axes(self) -> int:
        """The number of spatial axes."""
        return self.x.rank - 2

    @property
    def kernel_shape(self) -> Sequence[int]:
        return static_sizes(self.weight.shape[2:])

    @property
    def out_channels(self) -> int:
        return static(self._out_channels)

    @property
    def _out_channels(self) -> Size:
        return self.weight.shape[1] * self.groups if self.transposed else self.weight.shape[0]

    @property
    def pads(self) -> Pads:
        return [(static(before), static(after)) for before, after in self._pads]

    @property
    def _pads(self) -> list[tuple[Size, Size]]:
        """The padding (before, after) of each axis. Output padding counts as less padding after."""
        if len(self.padding) == self.axes:
            before = after = self.padding
        else:
            before, after = self.padding[::2], self.padding[1::2]
        if self.transposed and self.output_padding:
            after = [pad - extra for pad, extra in zip(after, self.output_padding)]
        return list(zip(before, after))

    def infer(self) -> TensorType:
        extent = []
        axes = zip(self.x.shape[2:], self.weight.shape[2:], self.stride, self.dilation, self._pads)
        for length, kernel, stride, dilation, (before, after) in axes:
            span = (kernel - 1) * dilation + 1
            if self.transposed:
                extent.append((length - 1) * stride + span - before - after)
            else:
                extent.append((length + before + after - span) // stride + 1)
        return TensorType(self.x.dtype, (self.x.shape[0], self._out_channels, *extent))

    def check(self, c: Checks) -> None:
        if self.transposed and self.output_padding is None:
            c.refuse("needs 'outputPadding' when transposed, got a null pointer", status=Status.NULL_POINTER)
        c.dtype([self.bias, self.x, self.weight, self.out], F16, F32, also={SINCE_A2 | F310B: [BF16]})
        c.same_dtype(self.x, self.weight, self.bias)
        self._check_ranks(c)
        c.format([self.x, self.weight, self.out], self.x.channels_first().format)
        c.format(self.bias, "ND", "NCL", "NCHW", "NCDHW")
        self._check_values(c)
        if self.x.static_size == 0 or self.weight.static_size == 0:
            c.require(self.out.static_size == 0, "needs an empty output for an empty input or weight")
        elif self.transposed and c.on(BEFORE_950):
            self._check_implied_padding(c)
        self.check_cube_math(c)
        if c.on(F310B):
            c.require(self.axes == 2 and not self.transposed, "is 2D and not transposed on this chip")
        self._check_documented_limits(c)

    def _check_ranks(self, c: Checks) -> None:
        c.rank(self.x, 3, 5)
        c.rank([self.weight, self.out], self.x.rank, self.x.rank)
        if self.bias is not None and self.bias.static_shape != (self.out_channels,):
            c.refuse(f"needs a bias of shape [{self.out_channels}], got {list(self.bias.static_shape)}")

        def require_length(name: str, values: SizeArray, *lengths: int) -> None:
            if len(values) not in lengths:
                c.refuse(f"needs one '{name}' value for each of its {self.axes} spatial axes, got {list(values)}")

        require_length("stride", self.stride, self.axes)
        require_length("dilation", self.dilation, self.axes)
        takes_pairs = self.axes == 2 or (self.axes == 1 and not self.transposed)
        if takes_pairs:
            require_length("padding", self.padding, self.axes, 2 * self.axes)
        else:
            require_length("padding", self.padding, self.axes)
        if self.transposed:
            require_length("outputPadding", self.output_padding or (), self.axes)

    def _check_values(self, c: Checks) -> None:
        for name, values in (("kernel", self.kernel_shape), ("stride", self.stride), ("dilation", self.dilation)):
            c.require(min(values) > 0, f"needs a {name} above 0, got {list(values)}")
        c.require(min(self.padding) >= 0, f"needs padding of 0 or more, got {list(self.padding)}")
        if not self.transposed and self.x.static_size > 0:
            fits = min(self.infer().static_shape[2:]) > 0
            c.require(fits, "needs the padded input to be as large as the dilated kernel")
        c.require(self.groups > 0, f"needs groups above 0, got {self.groups}")
        x_shape, weight_shape = self.x.static_shape, self.weight.static_shape
        channels = weight_shape[0] if self.transposed else weight_shape[1] * self.groups
        c.require(x_shape[1] == channels, f"needs {channels} input channels, got {x_shape[1]}")
        if self.transposed:
            for extra, stride, dilation in zip(self.output_padding or (), self.stride, self.dilation):
                fits = 0 <= extra < max(stride, dilation)
                c.require(fits, f"needs outputPadding below the stride or the dilation, got {extra}")
        if weight_shape[0] % self.groups != 0:
            c.refuse(f"cannot split the weight's first axis of {weight_shape[0]} into {self.groups} groups")
        c.require(channels > 0 or not self.transposed, "needs an input channel when transposed")

    def _check_implied_padding(self, c: Checks) -> None:
        """Checks the padding of the forward convolution that does the work of a transposed one."""
        # Only the height and the width are checked. Of four pads, the vendor's source reads the first two.
        for kernel, dilation, pad in list(zip(self.kernel_shape, self.dilation, static_sizes(self.padding)))[-2:]:
            implied = (kernel - 1) * dilation - pad
            if implied > 255 or (implied < 0 and self.axes == 3):
                span = "from 0 to 255" if self.axes == 3 else "of at most 255"
                c.refuse(f"needs (kernel - 1) * dilation - padding {span} when transposed, got {implied}")

    def _check_documented_limits(self, c: Checks) -> None:
        def at_most(limit: int, what: str, values: SizeArray) -> None:
            if max(values) > limit:
                c.refuse(f"takes {what} of at most {limit} in this form on this chip, got {list(values)}")

        forward, volume = not self.transposed, self.axes == 3
        at_most(65535, "groups", [self.groups])
        if c.on(BEFORE_950):
            at_most(1_000_000, "dimensions", (*self.x.static_shape, *self.weight.static_shape))
            if forward and not volume:
                at_most(255, "padding", self.padding)
            if self.transposed:
                at_most(255, "a dilation", self.dilation)
        if volume and (forward or c.on(BEFORE_950)):
            at_most(63, "an H and W stride", self.stride[1:])
            at_most(255, "H and W padding", self.padding[1:])
            at_most(255, "an H and W dilation", self.dilation[1:])
        if c.on(F950) and forward:
            at_most(1_000_000, "a stride, padding and dilation", (*self.stride, *self.padding, *self.dilation))
            if self.axes > 1:
                at_most(511, "a kernel height and width", self.kernel_shape[-2:])
        if c.on(A2 | A3) and (volume or self.transposed):
            # The page says 255 for whatever is transposed, but the 3D tiler and the vendor's own cases go to 511.
            at_most(511 if volume else 255, "a kernel height and width", self.kernel_shape[-2:])
        if c.on(F310P):
            at_most(MAX_PORTABLE_SIDE, "an input height and width", self.x.static_shape[2:][-2:])
            at_most(255, "a kernel size", self.kernel_shape)
        if c.on(F310P | F910) and volume:
            c.require(forward and self.x.dtype == F16, "is f16 and not transposed in 3D on this chip")

    def converts_weight_once(self, chip: Chip) -> bool:
        """Whether the emitted C++ passes a weight that aclnnTransConvolutionWeight has converted at start-up.

        That function serves forward 2D convolutions, and writes float16, which must be the input's type too.
        """
        is_constant = self.weight.is_constant and self.weight.is_whole_buffer and self.weight.static_size > 0
        has_the_form = self.axes == 2 and not self.transposed and self.x.dtype == F16
        return chip.family in TAKE_CONVERTED_WEIGHTS and has_the_form and is_constant

    def expand(self, l0: Chain) -> None:
        dtype = self.operand_dtype(l0.chip)
        operands = [l0.contiguous(tensor) for tensor in self.inputs]
        x, weight, *bias = (l0.cast(operand, dtype) for operand in operands)
        name, products = self._kernel_name(l0.chip), self._products()
        out = TensorType(dtype, self.out.shape)
        if l0.chip.family in BEFORE_950:  # the cube works in private layouts
            block = _BLOCK_BYTES // dtype.itemsize
            x = l0.to_channel_blocks(x, block)
            if not self.converts_weight_once(l0.chip):
                weight = to_fractal(l0, weight, self.groups)
            y = l0.cube(name, x, weight, *bias, out=in_channel_blocks(out, block), products=products)
            y = l0.vector("TransData", y, out=out)
        else:
            y = l0.cube(name, x, weight, *bias, out=out, products=products)
        l0.view_copy(l0.cast(y, self.out.dtype), self.out)

    def _products(self) -> Products:
        """Returns the work as matrix products: one for each group of each image, with a row for each position."""
        images, channels, *in_extent = self.x.static_shape
        extent = in_extent if self.transposed else self.out.static_shape[2:]
        depth = channels // self.groups * prod(self.kernel_shape)
        return Products(times=images * self.groups, m=prod(extent), k=depth, n=self.out_channels // self.groups)

    def _kernel_name(self, chip: Chip) -> str:
        """Returns the L0 kernel. 1D runs as 2D, and on the 950 whatever is transposed runs as 3D."""
        if self.axes == 3 or (self.transposed and chip.family is F950) or self._splits_rows(chip):
            name, has_v2 = "Conv3D", chip.family in SINCE_A2
        else:
            name, has_v2 = "Conv2D", chip.family is F950
        if self.transposed:
            name += "Transpose"
        return f"{name}V2" if has_v2 else name

    def _splits_rows(self, chip: Chip) -> bool:
        """Whether the fewest rows that the 2D kernel can hold overflow L1 (convolution_util.cpp)."""
        if chip.family not in A2 | A3 or self.axes != 2 or self.transposed or self.groups != 1:
            return False
        (height, width), kernel, stride = self.x.static_shape[2:], self.kernel_shape[0], self.stride[0]
        if stride >= 2 * kernel or any(before != after for before, after in self.pads):
            return False
        rows = (16 // self.out.static_shape[3] + 1) * stride + (kernel - 1) * self.dilation[0] + 1
        return min(rows, height) * width * _BLOCK_BYTES > _L1_BYTES

    def simulate(self, x: Array, weight: Array, bias: Array | None) -> Array:
        kernel = convolve_transposed if self.transposed else convolve
        y = kernel(x, weight, self.stride, self.pads, self.dilation, self.groups)
        if bias is not None:
            y += bias.reshape(-1, *[1] * self.axes)
        return y

    def execute(self, chip: Chip, arrays: Sequence[Any]) -> Array:
        """A float32 call that drops to float16 takes its bias and its result there too."""
        x, weight, bias = arrays
        dropped = self.operand_dtype(chip) != self.x.dtype
        if bias is not None:
            bias = rounded_to_fp16(bias, chip) if dropped else widened(bias)
        y = self.simulate(self.as_operand(chip, x), self.as_operand(chip, weight), bias)
        return rounded_to_fp16(y, chip) if dropped else y


def to_fractal(l0: Chain, weight: Step, groups: int) -> Step:
    """Adds the conversion of a weight to the layout FRACTAL_Z. Groups take a second kernel (TransDataFzWithGroup)."""
    weight = l0.vector("TransData", weight)
    return l0.vector("TransData", weight) if groups > 1 else weight
