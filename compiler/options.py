"""What a model is compiled with."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from onnx2cann.compiler.arguments import as_names, as_whole_numbers, refuse
from onnx2cann.compiler.keep_list import KeepList
from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.ir.sizes import UNBOUNDED
from onnx2cann.lowering.rules.resize_strategies import STRATEGIES
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from onnx2cann.passes.graph import Value

LEAST_MAX_DIM = 1024


def _as_rows(name: str, rows: object) -> list[tuple[int, ...]]:
    if not isinstance(rows, Iterable):
        refuse(name, rows, "a list of sizes, as in [(416, 416), (640, 640)]")
    return [as_whole_numbers(name, row) for row in rows]


@dataclass
class Options:
    """As `onnx2cann.compile` describes them."""

    soc: str = DEFAULT_CHIP.name
    precision: str = "origin"
    input_shapes: Mapping[str, Sequence[int]] | None = None
    out_nodes: Sequence[str] = ()
    strict: bool = False
    dynamic_batch_size: Sequence[int] = ()
    dynamic_image_size: Sequence[Sequence[int]] = ()
    keep_dtype: KeepList = ()
    resize_strategy: str = "auto"
    max_dim: int | None = None
    dynamic_dims: Sequence[Sequence[int]] = ()

    def __post_init__(self) -> None:
        self.out_nodes = as_names("out_nodes", self.out_nodes)
        self.dynamic_batch_size = as_whole_numbers("dynamic_batch_size", self.dynamic_batch_size)
        self.dynamic_image_size = _as_rows("dynamic_image_size", self.dynamic_image_size)
        self.dynamic_dims = _as_rows("dynamic_dims", self.dynamic_dims)
        if not isinstance(self.keep_dtype, str | os.PathLike):
            self.keep_dtype = as_names("keep_dtype", self.keep_dtype)
        if self.resize_strategy not in (strategies := ["auto", *STRATEGIES]):
            raise Error(f"'{self.resize_strategy}' is not a resize strategy", f"choose from {', '.join(strategies)}")
        if self.max_dim is not None and not (isinstance(self.max_dim, Integral) and 0 < self.max_dim < UNBOUNDED):
            refuse("--max-dim", self.max_dim, "a positive whole number, such as 2048")

    @classmethod
    def named(cls, options: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in options:
            if name not in known:
                raise Error(f"'{name}' is not an option", did_you_mean(name, known))
        return cls(**options)

    def bound_for(self, inputs: Mapping[str, Value]) -> int:
        """The bound of a run-time length for which the graph gives none."""
        lengths = (length for x in inputs.values() for length in x.static_shape or ())
        return int(self.max_dim or max(2 * max(lengths, default=0), LEAST_MAX_DIM))
