"""How often each call of a routine runs, as far as compile time can tell."""

from collections.abc import Iterator, Sequence

from onnx2cann.lowering.ir.sizes import Dim, Size, Values, always_equal, high, symbols_of
from onnx2cann.lowering.ops.host import Set, While
from onnx2cann.lowering.routine import Call, Routine


def runs_of_calls(routine: Routine) -> list[int]:
    """Returns the runs of each call. Both branches of an If count, and a loop without a step count runs once."""
    runs = [1] * len(routine.calls)
    for start, end in routine.loops().items():
        opening = routine.calls[start].op
        assert isinstance(opening, While)
        steps = _step_count(opening.condition, routine.calls[start + 1 : end])
        for position in range(start + 1, end):
            runs[position] *= steps
    return runs


def _step_count(condition: Size, body: Sequence[Call]) -> int:
    """Returns the bound of the counter that ends the loop when every size is at its bound, or 1 if none does."""
    if high(condition) <= 0:
        return 0
    variables = [Dim.of({(symbol,): 1}) for symbol in symbols_of([condition]) if not symbol.function]
    at_bounds = Values()
    at_bounds.set(variables, map(high, variables))
    if at_bounds(condition) > 0:
        return 1
    counters = [counter for counter in _counters(body) if any(always_equal(counter, each) for each in variables)]
    return min(map(high, counters), default=1)


def _counters(body: Sequence[Call]) -> Iterator[Size]:
    """Yields the variables that the calls raise by one."""
    for call in body:
        if isinstance(call.op, Set):
            yield from (old for old, new in zip(call.op.variables, call.op.values) if always_equal(new, old + 1))
