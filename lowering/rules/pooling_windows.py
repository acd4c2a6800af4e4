"""What the rules for all pools share: reading a node's windows, and fitting them to an aclnn pool.

A pool that aclnn lacks (dilation, wide or uneven padding, any rank or type) gathers its windows and reduces them.
"""

from collections.abc import Sequence
from math import prod

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.declare.parameters import Ints
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import always_equal, static_sizes
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.reference.pooling import Windows
from onnx2cann.lowering.rules.constants import require_table_fits


def spatial_axes(x: Tensor) -> list[int]:
    if x.rank < 3:
        raise Decline(f"a pool needs a batch, channels and at least one more axis, got {x.type}")
    return list(range(2, x.rank))


def read_windows(
    x: Tensor, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil_mode: int
) -> Sequence[Windows]:
    """Checks a pool's attributes, and returns the windows along each spatial axis."""
    rank = len(spatial_axes(x))
    strides = strides or (1,) * rank
    dilations = dilations or (1,) * rank
    for name, values in ("kernel_shape", kernel), ("strides", strides), ("dilations", dilations):
        if len(values) != rank or min(values) < 1:
            raise Decline(f"'{name}' needs {rank} values above 0 for {x.type}, got {list(values)}")
    if pads and (len(pads) != 2 * rank or min(pads) < 0):
        raise Decline(f"'pads' needs {2 * rank} values of 0 or more for {x.type}, got {list(pads)}")
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Decline(f"the auto_pad '{auto_pad}' is unknown")
    if auto_pad != "NOTSET" or not pads:  # exporters leave the pads that auto_pad stands for beside it
        pads = (0,) * 2 * rank
    axes = [
        Windows(
            length,
            kernel[axis],
            strides[axis],
            dilations[axis],
            before=pads[axis],
            after=pads[rank + axis],
            ceil=bool(ceil_mode),
        )
        for axis, length in enumerate(static_sizes(x.shape[2:]))
    ]
    if auto_pad.startswith("SAME"):
        axes = [_padded_to_same(windows, auto_pad) for windows in axes]
    for windows in axes:
        if windows.number < 1:
            raise Decline(f"a window of {windows.span} does not fit an axis of {windows.length} and its padding")
    return axes


def _padded_to_same(windows: Windows, auto_pad: str) -> Windows:
    last_start = (windows.length - 1) // windows.stride * windows.stride
    total = last_start + windows.span - windows.length
    if total < -1:
        reason = f"{auto_pad} asks for a padding of {total} here, which runtimes read in different ways"
        raise Decline(reason, "export the model with explicit pads")
    total = max(total, 0)
    smaller = total // 2
    larger = total - smaller
    if auto_pad == "SAME_UPPER":
        return windows._replace(before=smaller, after=larger)
    return windows._replace(before=larger, after=smaller)


def require_data_in_every_window(axes: Sequence[Windows]) -> None:
    most_windows = max((windows.number for windows in axes), default=0)
    require_table_fits(8 * most_windows)  # the table of divisors, and the temporaries that compute it
    if not all(windows.divisors(with_padding=False).all() for windows in axes):
        raise Decline("one of its windows holds nothing but padding, and so has no result")


def with_dimensions(
    b: Builder, x: Tensor, axes: Sequence[Windows], dimensions: int
) -> tuple[Tensor, Sequence[Windows]]:
    """Returns the input and the windows for an aclnn pool of that many dimensions, by adding axes of length 1."""
    if len(axes) > dimensions:
        raise Decline(f"a {len(axes)}D pool is no {dimensions}D one")
    axes = [Windows(length=1)] * (dimensions - len(axes)) + list(axes)
    return b.reshape(x, (*x.shape[:2], *(windows.length for windows in axes))).channels_first(), axes


def evenly_padded(axes: Sequence[Windows]) -> list[Sequence[Windows]]:
    """Returns each way to get these windows from equal padding on both sides.

    Rounding the number of windows up can stand in for more padding at the end.
    """
    ways: list[Sequence[Windows]] = []
    for ceil in (False, True):
        even_axes = [windows._replace(after=windows.before, ceil=ceil) for windows in axes]
        if all(always_equal(even.number, given.number) for even, given in zip(even_axes, axes)):
            ways.append(even_axes)
    return ways


def reduce_gathered(b: Builder, x: Tensor, axes: Sequence[Windows], reduction: str) -> Tensor:
    """Gathers the windows and reduces them, one axis at a time.

    A tap in the padding reads another tap of its window again. That suits a maximum; a mean must pad first.
    """
    for axis, windows in enumerate(axes, start=2):
        if windows.kernel == 1:
            x = x.slice(axis, 0, None, windows.stride)
            continue
        outer, inner = x.shape[:axis], x.shape[axis + 1 :]
        rows = b.reshape(x, (prod(outer), windows.length, prod(inner)))
        taps = b.lower("Gather", rows, windows.taps_inside().T, axis=1)
        x = b.reshape(b.lower(reduction, taps, [1]), (*outer, windows.number, *inner))
    return x
