"""Sizes that are known only at run time, and their bounds.

A `Dim` goes wherever a shape has an `int`, so that rules are written once. Its arithmetic gives a plain `int`
whenever that is what is left. `==` asks whether two sizes are always equal. `<` answers if the bounds decide it,
and otherwise declines the rule that asked.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NoReturn, SupportsInt

from onnx2cann.lowering.ir.refusal import Decline, KernelFault

UNBOUNDED = 2**31 - 1  # a size whose bound is this or more has only that of its type
FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "floor_div": lambda a, b: a // b if b else 0,  # only an empty tensor is divided by 0
    "if_positive": lambda test, then, otherwise: then if test > 0 else otherwise,
}
ARITIES = {"": 0, "min": 2, "max": 2, "floor_div": 2, "if_positive": 3}


class Undecided(Decline):
    def __init__(self) -> None:
        super().__init__(
            "this form of it needs a size at compile time that depends on the data",
            "give that size a fixed value in the export, or cut the model before this node with --out-nodes",
        )


@dataclass(eq=False)
class Symbol:
    """A variable that a step of the program sets, or one of FUNCTIONS of other sizes."""

    low: int
    high: int
    function: str = ""
    operands: Shape = ()
    name: str = "n"
    serial: int = field(default_factory=count().__next__)
    derived: dict[object, Symbol] = field(default_factory=dict, repr=False)  # so that equal formulas are one symbol

    @property
    def formula(self) -> str:
        return self.function and f"{self.function}({', '.join(map(str, self.operands))})"


Product = tuple[Symbol, ...]


class Dim:
    """A sum of products of symbols."""

    terms: dict[Product, int]
    low: int
    high: int

    @staticmethod
    def of(terms: Mapping[Product, int]) -> Size:
        kept = {product: factor for product, factor in terms.items() if factor}
        low = high = 0
        for product, factor in kept.items():
            ends = [factor]
            for symbol in product:
                ends = [end * bound for end in (min(ends), max(ends)) for bound in (symbol.low, symbol.high)]
            low, high = low + min(ends), high + max(ends)
        if low == high:
            return low
        dim = Dim()
        dim.terms = dict(sorted(kept.items(), key=lambda term: (not term[0], [s.serial for s in term[0]])))
        dim.low, dim.high = low, high
        return dim

    def __add__(self, other: Size) -> Size:
        total = defaultdict(int, self.terms)
        for product, factor in _terms(other).items():
            total[product] += factor
        return Dim.of(total)

    def __mul__(self, other: Size) -> Size:
        total: dict[Product, int] = defaultdict(int)
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                total[tuple(sorted(left + right, key=lambda symbol: symbol.serial))] += a * b
        return Dim.of(total)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -as_size(other)

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __abs__(self) -> Size:
        return maximum(maximum(self, -self), 0)

    def __floordiv__(self, other: Size) -> Size:
        return _floor_div(self, as_size(other))

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_div(as_size(other), self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(tuple(self.terms.items()))

    def __lt__(self, other: Size) -> bool:
        return bool(int(less(self, other)))

    def __gt__(self, other: Size) -> bool:
        return bool(int(less(other, self)))

    def __le__(self, other: Size) -> bool:
        return not self > other

    def __ge__(self, other: Size) -> bool:
        return not self < other

    def __index__(self) -> NoReturn:
        raise Undecided

    def spelled(self, number: Callable[[int], str]) -> Iterator[list[str]]:
        """The factors of each term, without a needless 1."""
        for product, factor in self.terms.items():
            names = [symbol.name for symbol in product]
            yield names if factor == 1 and names else [number(factor), *names]

    def __repr__(self) -> str:
        return "+".join(map("*".join, self.spelled(str))).replace("+-", "-").replace("-1*", "-")


Size = int | Dim
Shape = tuple[Size, ...]
StaticShape = tuple[int, ...]


def always_equal(a: Size, b: Size) -> bool:
    """Whether two sizes are equal in every run. False says only that this cannot be shown."""
    if isinstance(a, Dim):
        return isinstance(b, Dim) and a.terms == b.terms
    return not isinstance(b, Dim) and a == b


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    """Whether two shapes are equal in every run."""
    return len(a) == len(b) and all(map(always_equal, a, b))


def always_empty(shape: Sequence[Size]) -> bool:
    """Whether a tensor of this shape has no elements in any run."""
    return any(not isinstance(length, Dim) and length == 0 for length in shape)


def static(size: Size) -> int:
    """The size as a number. Declines the rule that asks, if only a run knows it."""
    if isinstance(size, Dim):
        raise Undecided
    return size


def as_size(number: SupportsInt | Dim) -> Size:
    return number if isinstance(number, Dim) else int(number)


def as_sizes(numbers: Sequence[SupportsInt | Dim]) -> Shape:
    return tuple(map(int if are_static(numbers) else as_size, numbers))


def are_static(sizes: Iterable[object]) -> bool:
    return Dim not in map(type, sizes)


def low(size: Size) -> int:
    return size.low if isinstance(size, Dim) else size


def high(size: Size) -> int:
    return size.high if isinstance(size, Dim) else size


def variable(lowest: int, highest: int) -> Size:
    return Dim.of({(Symbol(lowest, highest),): 1})


def is_variable(size: Size) -> bool:
    return any(not symbol.function and size == Dim.of({(symbol,): 1}) for symbol in symbols_of([size]))


def minimum(a: Size, b: Size) -> Size:
    if high(a - b) <= 0 or low(a - b) >= 0:
        return a if high(a - b) <= 0 else b
    return _derived("min", (a, b), min(low(a), low(b)), min(high(a), high(b)))


def maximum(a: Size, b: Size) -> Size:
    if high(a - b) <= 0 or low(a - b) >= 0:
        return b if high(a - b) <= 0 else a
    return _derived("max", (a, b), max(low(a), low(b)), max(high(a), high(b)))


def if_positive(test: Size, then: Size, otherwise: Size) -> Size:
    if low(test) > 0 or high(test) <= 0 or then == otherwise:
        return then if low(test) > 0 else otherwise
    bounds = min(low(then), low(otherwise)), max(high(then), high(otherwise))
    return _derived("if_positive", (test, then, otherwise), *bounds)


def less(a: Size, b: Size) -> Size:
    """1 or 0, as are the other truth values."""
    return if_positive(as_size(b - a), 1, 0)


def at_most(a: Size, b: Size) -> Size:
    return less(a, b + 1)


def equal(a: Size, b: Size) -> Size:
    return if_positive(abs(a - b), 0, 1)


def _floor_div(a: Size, b: Size) -> Size:
    divisor, scale = next(iter(_terms(b).items()))
    for product, factor in _terms(a).items():  # takes out each term that `b` divides
        if scale and Counter(divisor) <= Counter(product):
            part = Dim.of({tuple((Counter(product) - Counter(divisor)).elements()): factor // scale})
            if (rest := a - part * b) == 0:
                return part
            if len(_terms(rest)) < len(_terms(a)):
                return part + rest // b
    if low(b) < 0:
        return _derived("floor_div", (a, b), -(most := max(abs(low(a)), abs(high(a)))), most)
    ends = [n // max(d, 1) for n in (low(a), high(a)) for d in (low(b), high(b))] + [0] * (low(b) == 0)
    return _derived("floor_div", (a, b), min(ends), max(ends))


def _terms(size: Size) -> dict[Product, int]:
    return size.terms if isinstance(size, Dim) else {(): int(size)}


def _derived(function: str, operands: Shape, lowest: int, highest: int) -> Size:
    newest = max((s for size in operands for product in _terms(size) for s in product), key=lambda s: s.serial)
    symbol = Symbol(lowest, highest, function, tuple(map(as_size, operands)))
    return Dim.of({(newest.derived.setdefault((function, symbol.operands), symbol),): 1})


def symbols_of(sizes: Iterable[Any]) -> list[Symbol]:
    """Every symbol that the sizes depend on, each after those that its formula uses."""
    found: set[Symbol] = set()
    pending = list(sizes)
    while pending:
        if isinstance(size := pending.pop(), Dim):
            new = {symbol for product in size.terms for symbol in product} - found
            found |= new
            pending += [operand for symbol in new for operand in symbol.operands]
    return sorted(found, key=lambda symbol: symbol.serial)


class Values:
    """The values that sizes have during one run."""

    def __init__(self) -> None:
        self._variables: dict[Symbol, int] = {}
        self._formulas: dict[Symbol, int] = {}

    def set(self, variables: Iterable[Size], values: Iterable[int]) -> None:
        for size, value in zip(variables, list(values), strict=True):
            if not low(size) <= value <= high(size):
                raise KernelFault(f"the size {size} is {value}, outside its bounds of {low(size)} to {high(size)}")
            self._variables.update((symbol, value) for symbol in symbols_of([size]))
        self._formulas.clear()

    def __call__(self, size: Size) -> int:
        if not isinstance(size, Dim):
            return size
        total = 0
        for product, factor in size.terms.items():
            for symbol in product:
                factor *= self._of(symbol)
            total += factor
        return total

    def _of(self, symbol: Symbol) -> int:
        if not symbol.function:
            return self._variables.get(symbol, 0)
        if symbol not in self._formulas:
            self._formulas[symbol] = FUNCTIONS[symbol.function](*map(self, symbol.operands))
        return self._formulas[symbol]
