"""What the aclnnUpsample operators share. Only their channels-first forms are declared."""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Step, Unit
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.parameters import Ints, SizeArray, result
from onnx2cann.lowering.ir.dtypes import F32, F64
from onnx2cann.lowering.ir.refusal import Status
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.reference.taps import Taps, cheapest_order

MAX_SHRINK = 50
C0 = 16  # the channels of one block of the NC1HWC0 layout


class Upsample(Op):
    """Resamples each spatial axis on its own, with positions in float32. A scale is out/in, or 0 to derive it."""

    x: Tensor
    output_size: SizeArray
    out: Tensor = result()

    takes_empty_batch: ClassVar[bool] = False

    @classmethod
    def scale_fields(cls) -> list[str]:
        return [field for field in cls.parameters if field.startswith("scales_")]

    @classmethod
    def forms(cls, x: Tensor, size: Ints) -> list[Self]:
        """A call for each mapping of positions that the operator offers, with scales of 0."""
        build: Callable[..., Self] = cls
        flags = [[False], [True]] if "align_corners" in cls.parameters else [[]]
        return [build(x, size, *flag, *[0] * len(size)) for flag in flags]

    def with_scales(self) -> Self:
        """With the scales out/in, unless their rounding would break the rule that out = floor(in * scale)."""
        c_type = np.float32 if self.parameters["scales_w"].c_type == "float" else np.float64
        scales = [float(c_type(new / old)) for old, new, _ in self._axes()]
        scaled = self.replace(**dict(zip(self.scale_fields(), scales)))
        return scaled if all(int(old * scale) == new for old, new, scale in scaled._axes()) else self

    @property
    def scales(self) -> list[float]:
        return [getattr(self, field) for field in self.scale_fields()]

    @property
    def steps(self) -> list[float]:
        """For each spatial axis, the distance in the input between two output samples."""
        return [1 / scale if scale > 0 else old / new for old, new, scale in self._axes()]

    def taps(self, in_length: int, outputs: Array, step: np.float32) -> Taps:
        """What the output samples numbered `outputs` read along one axis."""
        raise NotImplementedError

    def tables(self) -> dict[int, Taps]:
        return {
            axis: self.taps(old, np.arange(new, dtype=F32), np.float32(step))
            for axis, ((old, new, _), step) in enumerate(zip(self._axes(), self.steps), start=2)
        }

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, (*self.x.shape[:2], *self.output_size))

    def simulate(self, x: Array) -> Array:
        tables = self.tables()
        for axis in cheapest_order(tables):
            x = tables[axis].apply(x, axis)
        return x

    def _axes(self) -> list[tuple[int, int, float]]:
        return list(zip(self.x.shape[2:], self.output_size, self.scales, strict=True))

    def _check_geometry(self, c: Checks, *formats: str) -> None:
        """The checks that follow those of the input's type in every operator."""
        spatial = len(self.scales)
        c.same_dtype(self.x, self.out)
        c.rank([self.x, self.out], spatial + 2, spatial + 2)
        c.require(len(self.output_size) == spatial, f"needs {spatial} output sizes, got {list(self.output_size)}")
        c.require(min(*self.x.shape[1:], *self.output_size) > 0, "needs channels and spatial sizes above 0")
        c.require(self.x.size or self.takes_empty_batch, "takes no empty batch")
        c.format([self.x, self.out], *formats)
        c.require(self.x.format == self.out.format, "needs one format for its input and output")
        for old, new, scale in self._axes():
            c.require(scale >= 0, f"takes no negative scale, got {scale}")
            fits = scale == 0 or int(old * (scale - 1e-5)) <= new <= int(old * (scale + 1e-5))
            c.require(fits, f"needs out = floor(in * scale), got in {old}, scale {scale} and out {new}")

    def _check_dimensions(self, c: Checks, highest: int = 2**31 - 1, spelled: str = "2^31 - 1") -> None:
        c.require(max(*self.x.shape, *self.output_size) <= highest, f"takes no dimension above {spelled}")

    def _check_rows(self, c: Checks) -> None:
        c.require(math.prod(self.x.shape[:-1]) < 2**31, "takes fewer than 2^31 input rows")

    def _check_memory(self, c: Checks, elements: int) -> None:
        c.require(elements * self.x.dtype.itemsize < 60 << 30, "works in less than 60 GiB")

    def _check_sizes(self, c: Checks) -> None:
        """The memory holds the input, and the result of each axis from the innermost out."""
        self._check_dimensions(c, 2**20, "2^20")
        self._check_rows(c)
        old, new = self.x.shape, self.infer().shape
        self._check_memory(c, sum(math.prod(old[:axis] + new[axis:]) for axis in range(2, len(old) + 1)))

    def _check_shrinking(self, c: Checks) -> None:
        """The limit is on the sizes, of which the step between aligned corners can fall short."""
        factor = max(*self.steps, *(old / new for old, new, _ in self._axes()))
        c.require(factor <= MAX_SHRINK, f"shrinks at most {MAX_SHRINK} times, got {factor:g}")

    def _check_kernel_exists(self, c: Checks) -> None:
        """For the operators whose definition builds a kernel only for the listed chips."""
        c.require(not c.on(self.api.unlisted), "has no kernel for this chip", status=Status.RUNTIME_ERROR)

    def _kernel(self, l0: Chain, name: str, x: Step, unit: Unit = Unit.VECTOR) -> Step:
        unit = Unit.SCALAR if x.type.dtype == F64 else unit
        return l0.vector(name, x, out=TensorType(x.type.dtype, self.out.shape), passes=self.passes, unit=unit)

    def _between_transposes(self, l0: Chain, name: str, x: Step, unit: Unit = Unit.VECTOR) -> Step:
        """The kernel wants the channels innermost."""
        return l0.vector("Transpose", self._kernel(l0, name, l0.vector("Transpose", x), unit))

    def _in_channel_blocks(self, l0: Chain, name: str, x: Step) -> Step:
        """The kernel works in NC1HWC0, to which the channels are padded."""
        dtype, (batch, channels, *size) = x.type
        blocks = (batch, -(-channels // C0))
        blocked = l0.vector("TransData", x, out=TensorType(dtype, (*blocks, *size, C0)))
        y = l0.vector(name, blocked, out=TensorType(dtype, (*blocks, *self.output_size, C0)), passes=self.passes)
        return l0.vector("TransData", y, out=TensorType(dtype, self.out.shape))
