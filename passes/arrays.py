"""The names of arrays and their shapes in annotations."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
StaticShape = tuple[int, ...]
