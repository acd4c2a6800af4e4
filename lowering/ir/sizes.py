"""Sizes that are known only at run time, and their bounds.

A `Size` is an `int` or a `Dim`, so that one rule serves both kinds of shape. Arithmetic on a `Dim` gives a plain
`int` whenever that is what is left. There are three ways to compare sizes:

- `always_equal`, `same_shape`, `always_empty`, `low` and `high` say what holds in every run, and never raise.
- `==`, `<`, their kin and a truth test answer if the bounds decide it, and otherwise decline the rule that asked.
- `less`, `at_most` and `equal` leave the question to the run: the answer is itself a size, 1 or 0.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, NoReturn, SupportsInt

import numpy as np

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
    """A rule asked at compile time for something that only a run knows."""

    def __init__(self) -> None:
        super().__init__(
            "this form of it needs a size at compile time that depends on the data",
            "give that size a fixed value in the export, or cut the model before this node with --out-nodes",
        )


class SharedBound(NamedTuple):
    """Says that a symbol, times any of its `partners`, is at most `high`."""

    high: int
    partners: Product


@dataclass(eq=False)
class Symbol:
    """A variable that a call of the program sets, or one of FUNCTIONS of other sizes."""

    low: int
    high: int
    function: str = ""
    operands: Shape = ()
    name: str = "n"
    serial: int = field(default_factory=count().__next__)
    derived: dict[Hashable, Symbol] = field(default_factory=dict, repr=False)  # so that equal formulas are one symbol
    shared_bound: SharedBound | None = None

    @property
    def formula(self) -> str:
        """The function applied to its operands, as text. It is empty for a variable."""
        if not self.function:
            return ""
        return f"{self.function}({', '.join(map(str, self.operands))})"


Product = tuple[Symbol, ...]


class Dim:
    """A sum of products of symbols."""

    terms: dict[Product, int]  # the factor of each product; the empty product holds the constant
    low: int
    high: int

    @staticmethod
    def of(terms: Mapping[Product, int]) -> Size:
        """Returns the sum of the terms, which is an `int` if the bounds leave it only one value."""
        kept = {product: factor for product, factor in terms.items() if factor}
        low = high = 0
        for product, factor in kept.items():
            least, most = _term_bounds(product, factor)
            low += least
            high += most
        if low == high:
            return low
        dim = Dim()
        dim.terms = {product: kept[product] for product in sorted(kept, key=_term_order)}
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
        if isinstance(other, Dim):
            return self.always_equals(other) or static(equal(self, other)) == 1
        if isinstance(other, int | float | np.number):
            return float(other).is_integer() and static(equal(self, int(other))) == 1
        return NotImplemented

    def __bool__(self) -> bool:
        return self != 0

    def always_equals(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __hash__(self) -> int:
        # Python gives -1 and -2 one hash, which would make a dictionary ask whether such sizes are equal.
        return hash(tuple((product, 2 * factor) for product, factor in self.terms.items()))

    def __lt__(self, other: Size) -> bool:
        return static(less(self, other)) == 1

    def __gt__(self, other: Size) -> bool:
        return static(less(other, self)) == 1

    def __le__(self, other: Size) -> bool:
        return not self > other

    def __ge__(self, other: Size) -> bool:
        return not self < other

    def __index__(self) -> NoReturn:
        raise Undecided

    def spelled(self, number: Callable[[int], str]) -> Iterator[list[str]]:
        """Yields the factors of each term as text, without a needless 1."""
        for product, factor in self.terms.items():
            names = [symbol.name for symbol in product]
            yield names if factor == 1 and names else [number(factor), *names]

    def __repr__(self) -> str:
        terms = ["*".join(factors) for factors in self.spelled(str)]
        return "+".join(terms).replace("+-", "-").replace("-1*", "-")


Size = int | Dim
Shape = tuple[Size, ...]
StaticShape = tuple[int, ...]


def always_equal(a: Size, b: Size) -> bool:
    """Whether two sizes are equal in every run. False says only that this cannot be shown."""
    if type(a) is Dim or type(b) is Dim:  # quicker than isinstance, and this is called for every axis
        return _terms(a) == _terms(b)
    return a == b


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    """Whether two shapes are equal in every run."""
    return a is b or (len(a) == len(b) and all(map(always_equal, a, b)))


def always_empty(shape: Sequence[Size]) -> bool:
    """Whether a tensor of this shape has no elements in any run."""
    return 0 in [length for length in shape if type(length) is not Dim]


def static(size: Size) -> int:
    """Returns the size as a number. Declines the rule that asks, if only a run knows it."""
    if isinstance(size, Dim):
        raise Undecided
    return size


def static_sizes(sizes: Iterable[Size]) -> StaticShape:
    """Returns the sizes as numbers. Declines the rule that asks, if only a run knows one of them."""
    return tuple(map(static, sizes))


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def as_size(number: SupportsInt | Dim) -> Size:
    return number if isinstance(number, Dim) else int(number)


def as_sizes(numbers: Sequence[SupportsInt | Dim]) -> Shape:
    if are_static(numbers):
        return tuple(map(int, numbers))
    return tuple(map(as_size, numbers))


def are_static(sizes: Iterable[object]) -> bool:
    return Dim not in map(type, sizes)


def low(size: Size) -> int:
    return size.low if isinstance(size, Dim) else size


def high(size: Size) -> int:
    return size.high if isinstance(size, Dim) else size


def variable(lowest: int, highest: int) -> Size:
    return Dim.of({(Symbol(lowest, highest),): 1})


def is_variable(size: Size) -> bool:
    """Whether the size is one variable alone, and no formula."""
    variables = [symbol for symbol in symbols_of([size]) if not symbol.function]
    return any(always_equal(size, Dim.of({(symbol,): 1})) for symbol in variables)


def minimum(a: Size, b: Size) -> Size:
    difference = a - b
    if high(difference) <= 0:
        return a
    if low(difference) >= 0:
        return b
    return _derived("min", (a, b), min(low(a), low(b)), min(high(a), high(b)))


def maximum(a: Size, b: Size) -> Size:
    difference = a - b
    if high(difference) <= 0:
        return b
    if low(difference) >= 0:
        return a
    return _derived("max", (a, b), max(low(a), low(b)), max(high(a), high(b)))


def within_product(length: Size, others: Sequence[Size], bound: int) -> Size:
    """Returns the length, cut down so that its product with any of the other lengths is at most `bound`.

    The bounds of later formulas know this, so a tensor of these lengths takes `bound` elements and not its square.
    """
    for other in others:
        if not isinstance(other, Dim):
            bound //= max(other, 1)
    limit: Size = bound
    for other in others:
        if isinstance(other, Dim):
            limit //= maximum(other, 1)
    result = minimum(length, limit)
    symbol = _lone_symbol(result)
    if symbol is not None:
        used = symbols_of(symbol.operands)
        partners = tuple(partner for partner in map(_lone_symbol, others) if partner is not None and partner in used)
        if partners:
            symbol.shared_bound = SharedBound(bound, partners)
    return result


def _lone_symbol(size: Size) -> Symbol | None:
    match list(_terms(size).items()):
        case [((symbol,), 1)]:
            return symbol
    return None


def shares_bounds(sizes: Iterable[Size]) -> bool:
    """Whether the product of these sizes may have a lower bound than their own bounds give."""
    return any(symbol.shared_bound for size in sizes for product in _terms(size) for symbol in product)


def if_positive(test: Size, then: Size, otherwise: Size) -> Size:
    if low(test) > 0:
        return then
    if high(test) <= 0 or always_equal(then, otherwise):
        return otherwise
    lowest, highest = min(low(then), low(otherwise)), max(high(then), high(otherwise))
    return _derived("if_positive", (test, then, otherwise), lowest, highest)


def less(a: Size, b: Size) -> Size:
    """Returns a size that is 1 in the runs where a < b, and 0 in the others. `at_most` and `equal` do likewise."""
    return if_positive(as_size(b - a), 1, 0)


def at_most(a: Size, b: Size) -> Size:
    return less(a, b + 1)


def equal(a: Size, b: Size) -> Size:
    return if_positive(abs(a - b), 0, 1)


def _term_bounds(product: Product, factor: int) -> tuple[int, int]:
    """Returns the least and the greatest value of `factor` times the symbols."""
    least = most = factor
    for symbol in product:
        extremes = (least * symbol.low, least * symbol.high, most * symbol.low, most * symbol.high)
        least, most = min(extremes), max(extremes)
    if any(symbol.shared_bound for symbol in product) and all(symbol.low >= 0 for symbol in product):
        limit = abs(factor) * _shared_high(product)
        return max(least, -limit), min(most, limit)
    return least, most


def _shared_high(product: Product) -> int:
    """Returns a bound for a product of symbols that are never negative, from the bounds that they share."""
    remaining, result = list(product), 1
    while remaining:
        symbol = remaining.pop()  # the newest, whose partners are all older
        most = symbol.high
        if symbol.shared_bound:
            for partner in symbol.shared_bound.partners:
                if partner in remaining:
                    remaining.remove(partner)
                    most = symbol.shared_bound.high
        result *= most
    return result


def _term_order(product: Product) -> tuple[bool, list[int]]:
    """Sorts terms by the age of their symbols, with the constant last."""
    is_constant = not product
    return is_constant, [symbol.serial for symbol in product]


def _floor_div(a: Size, b: Size) -> Size:
    """Takes out each term of `a` that `b` divides. What is left becomes a symbol."""
    divisor_symbols, divisor_factor = next(iter(_terms(b).items()))
    for product, factor in _terms(a).items():
        if divisor_factor != 0 and Counter(divisor_symbols) <= Counter(product):
            other_symbols = tuple((Counter(product) - Counter(divisor_symbols)).elements())
            quotient = Dim.of({other_symbols: factor // divisor_factor})
            remainder = a - quotient * b
            if always_equal(remainder, 0):
                return quotient
            if len(_terms(remainder)) < len(_terms(a)):
                return quotient + remainder // b
    if low(b) < 0:
        largest = max(abs(low(a)), abs(high(a)))
        return _derived("floor_div", (a, b), -largest, largest)
    extremes = [dividend // max(divisor, 1) for dividend in (low(a), high(a)) for divisor in (low(b), high(b))]
    if low(b) == 0:
        extremes.append(0)  # what FUNCTIONS gives for a division by 0
    return _derived("floor_div", (a, b), min(extremes), max(extremes))


def _terms(size: Size) -> dict[Product, int]:
    return size.terms if isinstance(size, Dim) else {(): int(size)}


def _derived(function: str, operands: Shape, lowest: int, highest: int) -> Size:
    """Returns the symbol for a function of sizes. The newest symbol among the operands remembers it."""
    used = [symbol for size in operands for product in _terms(size) for symbol in product]
    newest = max(used, key=lambda symbol: symbol.serial)
    formula = (function, *(tuple(_terms(size).items()) for size in operands))
    symbol = newest.derived.setdefault(formula, Symbol(lowest, highest, function, as_sizes(operands)))
    return Dim.of({(symbol,): 1})


def symbols_of(sizes: Iterable[object]) -> list[Symbol]:
    """Returns every symbol that the sizes depend on, each after those that its formula uses."""
    found: set[Symbol] = set()
    pending = list(sizes)
    while pending:
        size = pending.pop()
        if isinstance(size, Dim):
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
