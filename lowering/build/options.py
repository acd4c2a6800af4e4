"""The settings under which a graph is lowered."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LoweringOptions:
    checked: bool = True  # whether calls must pass the chip's checks; without them only types and constants count
    strict: bool = False  # whether a call is refused unless the vendor lists it for the chip
    max_dim: int = 0  # the bound of a run-time length for which the graph gives none
    resize_strategy: str = "auto"
