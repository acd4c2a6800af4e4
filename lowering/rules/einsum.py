"""Einsum as views, sums and matrix products. aclnnEinsum knows only two equations."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.passes.traits import Traits

Labels = list[str]  # a letter an axis; those under an ellipsis are ".1", ".2" and so on, from the right

_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Term(NamedTuple):
    tensor: Tensor
    labels: Labels

    def lengths(self, labels: Labels) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Labels) -> Tensor:
        return self.tensor.permute([self.labels.index(label) for label in labels])


@lowers("Einsum", traits=Traits(multiplies_matrices=True))
def einsum(b: Builder, *operands: Tensor, equation: str) -> Tensor:
    """Contracts the operands from left to right, and sums over each label as soon as nothing else needs it."""
    subscripts, result = _parse(equation, operands)
    terms = _broadcast([_diagonal(b, Term(*term)) for term in zip(operands, subscripts)])
    total: Term | None = None
    for index, term in enumerate(terms):
        needed = set(result).union(*(later.labels for later in terms[index + 1 :]))
        term = _summed(b, term, needed.union(total.labels if total else ()))
        total = _contracted(b, total, term, needed) if total else term
    assert total is not None
    return total.arranged(result)


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(texts := left.split(",")) != len(operands):
        raise Decline(f"the equation '{equation}' has {len(texts)} operands, and the node {len(operands)}")
    subscripts = [_labels(text, x.rank) for text, x in zip(texts, operands)]
    uses = Counter(label for labels in subscripts for label in labels)
    unnamed = sum(label.startswith(".") for label in uses)
    if not arrow:
        right = "..." + "".join(sorted(label for label in uses if label.isalpha() and uses[label] == 1))
    result = _labels(right, len(right.replace("...", "")) + unnamed * ("..." in right))
    if len(set(result) & uses.keys()) != len(result):
        raise Decline(f"the result of '{equation}' repeats a label, or has one that no operand has")
    return subscripts, result


def _labels(text: str, rank: int) -> Labels:
    if match := _SUBSCRIPTS.fullmatch(text):
        before, ellipsis, after = match.groups()
        unnamed = rank - len(before) - len(after)
        if unnamed == 0 or (ellipsis and unnamed > 0):
            return [*before, *(f".{place}" for place in range(unnamed, 0, -1)), *after]
    raise Decline(f"the subscripts '{text}' do not describe a tensor of rank {rank}")


def _diagonal(b: Builder, term: Term) -> Term:
    """Leaves one axis for each label that occurs twice or more."""
    x, labels = term
    twice = next((label for label in labels if labels.count(label) > 1), None)
    if twice is None:
        return term
    pair = [axis for axis, label in enumerate(labels) if label == twice][:2]
    others = [axis for axis in range(x.rank) if axis not in pair]
    x = x.permute(others + pair)
    *outer, rows, columns = x.shape
    if rows != columns:
        raise Decline(f"the label '{twice}' stands for both {rows} and {columns} elements")
    diagonal = b.reshape(x, (*outer, rows * rows)).slice(-1, 0, None, rows + 1)
    return _diagonal(b, Term(diagonal, [*(labels[axis] for axis in others), twice]))


def _broadcast(terms: Sequence[Term]) -> list[Term]:
    length = {label: n for x, labels in terms for label, n in zip(labels, x.shape) if n != 1}
    return [Term(x.broadcast_to([length.get(label, 1) for label in labels]), labels) for x, labels in terms]


def _summed(b: Builder, term: Term, needed: Collection[str]) -> Term:
    if not (axes := [axis for axis, label in enumerate(term.labels) if label not in needed]):
        return term
    total = b.lower("ReduceSum", term.tensor, axes, keepdims=0)
    return Term(total, [label for label in term.labels if label in needed])


def _contracted(b: Builder, x: Term, y: Term, needed: Collection[str]) -> Term:
    """One product of [batch, rows, inner] and [batch, inner, columns]."""
    batch = [label for label in x.labels if label in y.labels and label in needed]
    inner = [label for label in x.labels if label in y.labels and label not in needed]
    rows = [label for label in x.labels if label not in y.labels]
    columns = [label for label in y.labels if label not in x.labels]

    def stack(term: Term, first: Labels, second: Labels) -> Tensor:
        groups = [batch, first, second] if batch else [first, second]
        return b.reshape(term.arranged(batch + first + second), [prod(term.lengths(group)) for group in groups])

    product = b.lower("MatMul" if inner else "Mul", stack(x, rows, inner), stack(y, inner, columns))
    return Term(b.reshape(product, x.lengths(batch + rows) + y.lengths(columns)), batch + rows + columns)
