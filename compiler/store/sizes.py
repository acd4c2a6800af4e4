"""Run-time sizes in JSON's types: a table of symbols, and sums of products of its rows."""

from collections.abc import Sequence
from typing import Any

from onnx2cann.lowering.ir.sizes import ARITIES, Dim, SharedBound, Size, Symbol


class SizeWriter:
    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self._numbers = {symbol: number for number, symbol in enumerate(symbols)}

    def size(self, size: Size) -> Any:
        if not isinstance(size, Dim):
            return size
        terms = []
        for product, factor in size.terms.items():
            terms.append([factor, *(self._numbers[symbol] for symbol in product)])
        return {"sum": terms}

    def table(self) -> list[Any]:
        return [self._row(symbol) for symbol in self._numbers]

    def _row(self, symbol: Symbol) -> list[Any]:
        row: list[Any] = [symbol.low, symbol.high, symbol.function, [self.size(size) for size in symbol.operands]]
        if shared := symbol.shared_bound:
            row += [shared.high, [self._numbers[partner] for partner in shared.partners]]
        return row


class SizeReader:
    """Reads sizes, and raises ValueError, TypeError or LookupError for a malformed one. No run trusts their bounds."""

    def __init__(self, table: Any) -> None:
        self._symbols: list[Symbol] = []
        for low, high, function, operands, *shared in table:
            name = f"n{len(self._symbols)}"
            if len(operands) != ARITIES[function] or _whole(low) >= _whole(high):
                raise ValueError(f"the size {name} is malformed")
            symbol = Symbol(low, high, function, tuple(map(self.size, operands)), name)
            if shared:
                product_high, partners = shared
                symbol.shared_bound = SharedBound(_whole(product_high), tuple(self._symbols[n] for n in partners))
            self._symbols.append(symbol)

    def size(self, item: Any) -> Size:
        if not isinstance(item, dict):
            return _whole(item)
        terms = {}
        for factor, *symbol_numbers in item["sum"]:
            product = tuple(self._symbols[number] for number in symbol_numbers)
            terms[product] = _whole(factor)
        return Dim.of(terms)


def _whole(item: object) -> int:
    if type(item) is not int:
        raise TypeError(f"{item!r} is not a whole number")
    return item
