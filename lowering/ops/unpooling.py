"""Unpooling, which has no kernel of its own: it scatters into zeros. The simulator runs that very chain."""

from collections.abc import Sequence
from math import prod
from typing import ClassVar

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, unit_if
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Ints, SizeArray, c_name, result, updated
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I32, I64, SIGNED, U8
from onnx2cann.lowering.ir.sizes import static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.indexing import in_range, scatter_kernel
from onnx2cann.lowering.target.chips import A2, A3, F310B, F950, SINCE_A2, Chip

_SOURCE = "ops-nn/index/scatter_elements"


class Unpool(Op):
    """What the 2D and the 3D operator share."""

    x: Tensor = c_name("self")
    indices: Tensor
    output_size: SizeArray
    out: Tensor = result()

    dimensions: ClassVar[int]
    moves_only = True

    def _check_tensors(self, c: Checks) -> None:
        c.dtype(self.x, F16, F32, F64, *SIGNED, U8)
        c.same_dtype(self.x, self.out)
        c.dtype(self.indices, I32, I64)
        c.rank(self.x, self.dimensions + 1, self.dimensions + 2)
        c.same_shape(self.x, self.indices)
        c.require(min(self.x.static_shape[1:]) > 0, f"takes no empty axis but the first, got {self.x.type}")

    def _check_length(self, c: Checks, name: str, values: SizeArray) -> None:
        c.require(len(values) == self.dimensions, f"needs {self.dimensions} values in '{name}', got {list(values)}")

    def _check_output_size(self, c: Checks) -> None:
        size = list(static_sizes(self.output_size))
        plane = list(self.x.static_shape[-self.dimensions :])
        c.require(min(size) > 0, f"needs 'outputSize' above 0, got {size}")
        c.require(prod(size) >= prod(plane), f"needs 'outputSize' to hold the input's {plane}, got {size}")

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, (*self.x.shape[: -self.dimensions], *self.output_size))

    def expand(self, l0: Chain) -> None:
        planes = self.x.static_shape[: -self.dimensions]
        if len(planes) == 1:  # an unbatched 2D input counts channels, and a 3D one counts batches
            planes = (1, *planes) if self.dimensions == 2 else (*planes, 1)
        dense = [l0.contiguous(tensor) for tensor in (self.x, self.indices, self.out)]
        x, indices, out = (l0.reshape(step, (*planes, step.type.static_size // prod(planes))) for step in dense)
        zeros = l0.vector("ZerosLike", out, compute=np.zeros_like)
        kernel, unit = scatter_kernel(l0.chip, out.type, indices.type, along_last=True)
        scattered = l0.vector(
            "ScatterElements", zeros, indices, x, compute=_scatter_in_planes, unit=unit, kernel=kernel
        )
        l0.view_copy(l0.reshape(scattered, self.out.static_shape), self.out)

    def execute(self, chip: Chip, arrays: Sequence[Array]) -> Array:
        return l0_chain(self, chip).run(dict(zip(self.inputs, arrays)))


def _scatter_in_planes(zeros: Array, indices: Array, updates: Array) -> Array:
    """Overwrites `zeros`. Of equal indices, the last wins."""
    in_range(indices, zeros.shape[2])
    np.put_along_axis(zeros, indices, updates, axis=2)
    return zeros


@aclnn("aclnnMaxUnpool2d", "aclnn_max_unpool2d.h", _SOURCE, unlisted=~SINCE_A2)
class MaxUnpool2d(Unpool):
    """Puts each element where its index says, within its own plane of `outputSize`. The rest is zero."""

    dimensions = 2

    def check(self, c: Checks) -> None:
        self._check_tensors(c)
        self._check_length(c, "outputSize", self.output_size)
        self._check_output_size(c)


@aclnn("aclnnMaxUnpool3d", "aclnn_max_unpool3d.h", _SOURCE, unlisted=~SINCE_A2)
class MaxUnpool3d(Unpool):
    """Unpools within each volume. `stride` and `padding` are checked, and then not used."""

    stride: Ints
    padding: Ints
    out: Tensor = result("outRef")

    dimensions = 3

    def check(self, c: Checks) -> None:
        c.contiguous(self.out)
        self._check_tensors(c)
        self._check_length(c, "outputSize", self.output_size)
        self._check_length(c, "stride", self.stride)
        self._check_length(c, "padding", self.padding)
        c.require(min(self.stride) > 0, f"needs 'stride' above 0, got {list(self.stride)}")
        self._check_output_size(c)


@aclnn("aclnnInplacePut", "aclnn_put.h", "ops-nn/index/scatter_nd_update", unlisted=F310B)
class Put(Op):
    """Writes `source` into the flattened `selfRef` at `index`. Only the form that does not accumulate is declared."""

    x: Tensor = updated("selfRef")
    index: Tensor
    values: Tensor = c_name("source")
    accumulate: bool

    moves_only = True

    def check(self, c: Checks) -> None:
        c.require(not self.accumulate, "is declared only without 'accumulate'")
        c.dtype(self.x, F16, F32, F64, *SIGNED, U8, BOOL, also={SINCE_A2: [BF16]})
        c.dtype(self.index, I32, I64)
        c.same_dtype(self.x, self.values)
        c.rank([self.x, self.index])
        indices, values = self.index.static_size, self.values.static_size
        c.require(indices == values, f"needs as many indices as values, got {indices} and {values}")
        c.require(self.x.static_size > 0 or indices == 0, "cannot write into an empty 'selfRef'")

    def expand(self, l0: Chain) -> None:
        x, index, values = (l0.reshape(l0.contiguous(tensor), [tensor.static_size]) for tensor in self.inputs)
        passes = self.values.static_size / self.x.static_size
        integers = {A2: SIGNED, A3: SIGNED, F950: (I8, U8, I64)}.get(l0.chip.family, ())
        unit = unit_if(self.x.dtype in (F16, BF16, F32, BOOL, *integers))
        l0.view_copy(l0.vector("ScatterNdUpdate", x, index, values, passes=passes, unit=unit), self.x)

    def simulate(self, x: Array, index: Array, values: Array) -> Array:
        in_range(index, x.size)
        flat = x.flatten()
        flat[index.ravel()] = values.ravel()
        return flat.reshape(x.shape)
