"""Softmax and LogSoftmax that an exporter has spelled out."""

from typing import NamedTuple

from onnx2cann.passes.fusions.rewrite import Rewriter, rewrites
from onnx2cann.passes.graph import Node, Value


class _SumOfPowers(NamedTuple):
    """The nodes of ReduceSum(Exp(Sub(x, ReduceMax(x)))), in running order."""

    peak: Node
    sub: Node
    exp: Node
    total: Node


@rewrites("Div")
def fuse_softmax(rw: Rewriter, node: Node) -> None:
    """Div(e, ReduceSum(e)), where e = Exp(Sub(x, ReduceMax(x))) -> Softmax(x)."""
    powers, total = node.operands
    if (chain := _sum_of_powers(rw, total)) and chain.total.inputs[0] is powers:
        rw.replace(node, "Softmax", chain.peak.inputs[:1], chain, axis=_kept_axis(chain.peak))


@rewrites("Sub")
def fuse_log_softmax(rw: Rewriter, node: Node) -> None:
    """Sub(s, Log(ReduceSum(Exp(s)))), where s = Sub(x, ReduceMax(x)) -> LogSoftmax(x)."""
    shifted, logarithm = node.operands
    log = rw.producer(logarithm, "Log")
    if log and (chain := _sum_of_powers(rw, log.inputs[0])) and chain.sub.outputs[0] is shifted:
        rw.replace(node, "LogSoftmax", chain.peak.inputs[:1], [*chain, log], axis=_kept_axis(chain.peak))


def _sum_of_powers(rw: Rewriter, total: Value | None) -> _SumOfPowers | None:
    """Returns the nodes that compute `total`, if both reductions take the same one axis."""
    if (
        (summed := rw.producer(total, "ReduceSum"))
        and (exp := rw.producer(summed.inputs[0], "Exp", shared=True))
        and (sub := rw.producer(exp.inputs[0], "Sub", shared=True))
        and (peak := rw.producer(sub.inputs[1], "ReduceMax"))
        and peak.inputs[0] is sub.inputs[0]
        and _kept_axis(peak) is not None
        and _kept_axis(peak) == _kept_axis(summed)
    ):
        return _SumOfPowers(peak, sub, exp, summed)
    return None


def _kept_axis(reduction: Node) -> int | None:
    """Returns the axis of a reduction that has exactly one, and keeps it."""
    axes, shape = reduction.constant(1), reduction.operands[0].shape
    if axes is None or axes.size != 1 or not shape or not reduction.attributes.get("keepdims", 1):
        return None
    return int(axes.item()) % len(shape)
