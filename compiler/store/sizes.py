"""Run-time sizes in JSON's types: a table of symbols, and sums of products of its rows."""

from collections.abc import Sequence
from typing import Any

from onnx2cann.lowering.ir.sizes import ARITIES, Dim, Symbol


class SizeWriter:
    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self._numbers = {symbol: number for number, symbol in enumerate(symbols)}

    def size(self, size: int) -> Any:
        if not isinstance(size, Dim):
            return size
        return {"sum": [[factor, *map(self._numbers.__getitem__, product)] for product, factor in size.terms.items()]}

    def table(self) -> list[Any]:
        return [[s.low, s.high, s.function, list(map(self.size, s.operands))] for s in self._numbers]


class SizeReader:
    """Raises ValueError, TypeError or LookupError for what is malformed. The bounds are not trusted by a run."""

    def __init__(self, table: Any) -> None:
        self._symbols: list[Symbol] = []
        for low, high, function, operands in table:
            if len(operands) != ARITIES[function] or not _whole(low) < _whole(high):
                raise ValueError(f"the size n{len(self._symbols)} is malformed")
            symbol = Symbol(low, high, function, tuple(map(self.size, operands)), f"n{len(self._symbols)}")
            self._symbols.append(symbol)

    def size(self, item: Any) -> int:
        if not isinstance(item, dict):
            return _whole(item)
        return Dim.of({tuple(self._symbols[n] for n in product): _whole(factor) for factor, *product in item["sum"]})


def _whole(item: object) -> int:
    if type(item) is not int:
        raise TypeError(f"{item!r} is not a whole number")
    return item
