"""What a model and one run of it show about the meaning of its outputs."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onnx2cann.caching import cached_property
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.passes.pictures.axes import channel_axis

Arrays = Mapping[str, Array]


class CutOffs(NamedTuple):
    """The thresholds that a model applies itself, before its outputs."""

    scores: tuple[float, ...] = ()
    nms_ious: tuple[float, ...] = ()
    row_limits: tuple[int, ...] = ()


NO_CUT_OFFS = CutOffs()


@dataclass(frozen=True)
class Clues:
    inputs: Arrays
    outputs: Arrays  # the oracle's, without those that another task has taken
    metadata: Mapping[str, str] = field(default_factory=dict)
    last_operators: Mapping[str, str] = field(default_factory=dict)  # for each output, the last that computes
    cut_offs: CutOffs = NO_CUT_OFFS
    is_stated: bool = False  # whether the user or the metadata names the task, so that only its layout is open

    @cached_property
    def image(self) -> Array:
        """The input with the most axes, as batch x channels x spatial axes if it can be a picture or a volume."""
        x = max(self.inputs.values(), key=np.ndim, default=np.empty(0))
        axis = channel_axis(x.shape)
        if axis is None:
            return x
        return np.moveaxis(x if x.ndim == 4 else x[None], axis, 1)

    @property
    def batch(self) -> int:
        return len(self.image) if self.image.ndim else 1

    @property
    def extent(self) -> StaticShape:
        """The lengths of the image's spatial axes."""
        return tuple(self.image.shape[2:])

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        """The names that Ultralytics stores in a model, or none."""
        try:
            return tuple(map(str, ast.literal_eval(self.metadata["names"]).values()))
        except (KeyError, ValueError, SyntaxError, AttributeError, TypeError, MemoryError, RecursionError):
            return ()
