"""What the aclnnUpsample operators share. Only their channels-first forms are declared."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Step, Unit, in_channel_blocks
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.parameters import SizeArray, result
from onnx2cann.lowering.ir.dtypes import F32, F64
from onnx2cann.lowering.ir.refusal import Status
from onnx2cann.lowering.ir.sizes import static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.reference.taps import Taps, cheapest_order

MAX_SHRINK = 50


class Scaling(NamedTuple):
    """What a call does to one spatial axis."""

    in_length: int
    out_length: int
    scale: float  # as the call gives it: out/in, or 0

    @property
    def shrink(self) -> float:
        return self.in_length / self.out_length


class Upsample(Op):
    """Resamples each spatial axis on its own, with positions in float32. A scale is out/in, or 0 to derive it."""

    x: Tensor
    output_size: SizeArray
    out: Tensor = result()

    takes_empty_batch: ClassVar[bool] = False

    @classmethod
    def scale_fields(cls) -> list[str]:
        """Returns the fields that hold the scales, one for each spatial axis."""
        return [field for field in cls.parameters if field.startswith("scales_")]

    @classmethod
    def forms(cls, x: Tensor, size: SizeArray) -> list[Self]:
        """Returns a call for each mapping of positions that the operator offers, with scales of 0."""
        build: Callable[..., Self] = cls
        scales = [0] * len(size)
        return [build(x, size, *scales)]

    def with_scales(self) -> Self:
        """Returns the call with the scales out/in, unless their rounding would break out = floor(in * scale)."""
        scales = {}
        for field, axis in zip(self.scale_fields(), self._axes()):
            scale = self.parameters[field].plain(axis.out_length / axis.in_length)  # rounded to its C type
            if int(axis.in_length * scale) != axis.out_length:
                return self
            scales[field] = scale
        return self.replace(**scales)

    @property
    def scales(self) -> list[float]:
        return [getattr(self, field) for field in self.scale_fields()]

    @property
    def spacings(self) -> list[float]:
        """The distance in the input between two output samples, for each spatial axis."""
        return [1 / axis.scale if axis.scale > 0 else axis.shrink for axis in self._axes()]

    def taps(self, in_length: int, outputs: Array, spacing: np.float32) -> Taps:
        """Returns what the output samples numbered `outputs` read along one axis."""
        raise NotImplementedError

    def tables(self) -> dict[int, Taps]:
        """Returns the taps of each spatial axis, by the number of that axis in the tensor."""
        tables = {}
        for number, (axis, spacing) in enumerate(zip(self._axes(), self.spacings), start=2):
            tables[number] = self.taps(axis.in_length, np.arange(axis.out_length, dtype=F32), np.float32(spacing))
        return tables

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, (*self.x.shape[:2], *self.output_size))

    def simulate(self, x: Array) -> Array:
        tables = self.tables()
        for axis in cheapest_order(tables):
            x = tables[axis].apply(x, axis)
        return x

    def _axes(self) -> list[Scaling]:
        axes = zip(static_sizes(self.x.shape[2:]), static_sizes(self.output_size), self.scales, strict=True)
        return [Scaling(in_length, out_length, scale) for in_length, out_length, scale in axes]

    def _check_geometry(self, c: Checks, *formats: str) -> None:
        """Applies the checks that follow those of the input's type in every operator."""
        spatial = len(self.scales)
        c.same_dtype(self.x, self.out)
        c.rank([self.x, self.out], spatial + 2, spatial + 2)
        c.require(len(self.output_size) == spatial, f"needs {spatial} output sizes, got {list(self.output_size)}")
        c.require(min(*self.x.static_shape[1:], *self.output_size) > 0, "needs channels and spatial sizes above 0")
        c.require(self.x.static_size > 0 or self.takes_empty_batch, "takes no empty batch")
        c.format([self.x, self.out], *formats)
        c.require(self.x.format == self.out.format, "needs one format for its input and output")
        for old, new, scale in self._axes():
            c.require(scale >= 0, f"takes no negative scale, got {scale}")
            fits = scale == 0 or int(old * (scale - 1e-5)) <= new <= int(old * (scale + 1e-5))
            c.require(fits, f"needs out = floor(in * scale), got in {old}, scale {scale} and out {new}")

    def _check_dimensions(self, c: Checks, highest: int = 2**31 - 1, spelled: str = "2^31 - 1") -> None:
        c.require(max(*self.x.static_shape, *self.output_size) <= highest, f"takes no dimension above {spelled}")

    def _check_rows(self, c: Checks) -> None:
        c.require(math.prod(self.x.static_shape[:-1]) < 2**31, "takes fewer than 2^31 input rows")

    def _check_memory(self, c: Checks, elements: int) -> None:
        c.require(elements * self.x.dtype.itemsize < 60 * 2**30, "works in less than 60 GiB")

    def _check_sizes(self, c: Checks) -> None:
        self._check_dimensions(c, 2**20, "2^20")
        self._check_rows(c)
        # The memory holds the input, and the result of each axis from the innermost out.
        old, new = self.x.static_shape, self.infer().static_shape
        self._check_memory(c, sum(math.prod(old[:axis] + new[axis:]) for axis in range(2, len(old) + 1)))

    def _check_shrinking(self, c: Checks) -> None:
        # The limit is also on the sizes, of whose ratio the spacing between aligned corners can fall short.
        factor = max(*self.spacings, *(axis.shrink for axis in self._axes()))
        c.require(factor <= MAX_SHRINK, f"shrinks at most {MAX_SHRINK} times, got {factor:g}")

    def _check_kernel_exists(self, c: Checks) -> None:
        """Refuses an unlisted chip, for the operators whose definition builds a kernel only for the listed ones."""
        c.require(not c.on(self.api.unlisted), "has no kernel for this chip", status=Status.RUNTIME_ERROR)

    def _kernel(self, l0: Chain, name: str, x: Step, unit: Unit = Unit.VECTOR) -> Step:
        if x.type.dtype == F64:
            unit = Unit.SCALAR
        return l0.vector(name, x, out=TensorType(x.type.dtype, self.out.shape), passes=self.passes, unit=unit)

    def _between_transposes(self, l0: Chain, name: str, x: Step, unit: Unit = Unit.VECTOR) -> Step:
        """Adds a kernel that wants the channels innermost."""
        return l0.vector("Transpose", self._kernel(l0, name, l0.vector("Transpose", x), unit))

    def _in_channel_blocks(self, l0: Chain, name: str, x: Step) -> Step:
        """Adds a kernel that works in the layout NC1HWC0."""
        out = TensorType(x.type.dtype, self.out.shape)
        blocked = l0.to_channel_blocks(x)
        l0.vector("TransData", self.out, out=in_channel_blocks(out))  # the vendor converts the unwritten result too
        y = l0.vector(name, blocked, out=in_channel_blocks(out), passes=self.passes)
        return l0.vector("TransData", y, out=out)
