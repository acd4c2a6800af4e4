"""Chooses among several ways to lower a node by their estimated time."""

from collections.abc import Callable, Mapping

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.estimate.cost import estimate
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor

Alternatives = Mapping[str, Callable[[], Tensor]]


def cheapest(b: Builder, alternatives: Alternatives, cost: Callable[[str, float], float]) -> Tensor:
    """Builds the alternative with the lowest `cost(name, estimated seconds)`, and notes why on its first call."""
    # Unchecked lowering wants only types and constants, which any alternative gives.
    seconds = _estimates(b, alternatives) if b.options.checked else {}
    if not seconds:
        return b.first(*alternatives.values())
    best = min(seconds, key=lambda name: cost(name, seconds[name]))
    start = len(b.calls)
    result = alternatives[best]()
    if start < len(b.calls):
        b.calls[start].note = _explanation(best, seconds)
    return result


def _estimates(b: Builder, alternatives: Alternatives) -> dict[str, float]:
    """Returns the estimated seconds of each alternative that does not decline."""
    seconds = {}
    for name, alternative in alternatives.items():
        try:
            with b.draft() as draft:
                b.contiguous(alternative())  # a strided result costs its reader a copy
            seconds[name] = sum(estimate(call.op, b.chip).seconds for call in draft.calls)
        except Decline:
            continue
    return seconds


def _explanation(best: str, seconds: Mapping[str, float]) -> str:
    others = [f"{name} {time / seconds[best]:.2f}x" for name, time in seconds.items() if name != best]
    text = f"{best}, estimated {seconds[best] * 1e6:.0f} us; {', '.join(others) or 'no other'}"
    if seconds[best] > min(seconds.values()):
        text += " (not worth their margin)"
    return text
