"""Einsum as views, sums and matrix products. aclnnEinsum knows only two equations."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import broadcast
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size, always_equal, same_shape
from onnx2cann.lowering.ir.tensor import Tensor, broadcast_shapes
from onnx2cann.passes.traits import Traits

Labels = list[str]  # one letter for each axis; the axes under an ellipsis are ".1", ".2" and so on, from the right

_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class Term(NamedTuple):
    """An operand or a partial result, with the label of each of its axes."""

    tensor: Tensor
    labels: Labels

    def lengths(self, labels: Labels) -> list[Size]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Labels) -> Tensor:
        return self.tensor.permute([self.labels.index(label) for label in labels])


@lowers("Einsum", traits=Traits(multiplies_matrices=True))
def einsum(b: Builder, *operands: Tensor, equation: str) -> Tensor:
    """Contracts the operands from left to right, and sums over each label as soon as nothing else needs it."""
    subscripts, result = _parse(equation, operands)
    terms = [_diagonal(b, Term(x, labels)) for x, labels in zip(operands, subscripts)]
    terms = _broadcast(b, terms)

    def needed_after(index: int) -> set[str]:
        return set(result).union(*(later.labels for later in terms[index + 1 :]))

    total = _summed(b, terms[0], needed_after(0))
    for index in range(1, len(terms)):
        needed = needed_after(index)
        term = _summed(b, terms[index], needed.union(total.labels))
        total = _contracted(b, total, term, needed)
    return total.arranged(result)


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[Labels], Labels]:
    """Returns the labels of each operand, and those of the result."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(operands):
        raise Decline(f"the equation '{equation}' has {len(texts)} operands, and the node {len(operands)}")
    subscripts = [_labels(text, x.rank) for text, x in zip(texts, operands)]
    uses = Counter(label for labels in subscripts for label in labels)
    if not arrow:  # the implicit result has the letters that occur once, in alphabetical order
        right = "..." + "".join(sorted(label for label in uses if label.isalpha() and uses[label] == 1))
    result_rank = len(right.replace("...", ""))
    if "..." in right:
        result_rank += len([label for label in uses if label.startswith(".")])
    result = _labels(right, result_rank)
    if len(set(result)) < len(result) or any(label not in uses for label in result):
        raise Decline(f"the result of '{equation}' repeats a label, or has one that no operand has")
    return subscripts, result


def _labels(text: str, rank: int) -> Labels:
    """Returns a label for each axis of a tensor with these subscripts."""
    if match := _SUBSCRIPTS.fullmatch(text):
        before, ellipsis, after = match.groups()
        unnamed = rank - len(before) - len(after)
        if unnamed == 0 or (ellipsis and unnamed > 0):
            under_ellipsis = [f".{number}" for number in range(unnamed, 0, -1)]
            return [*before, *under_ellipsis, *after]
    raise Decline(f"the subscripts '{text}' do not describe a tensor of rank {rank}")


def _diagonal(b: Builder, term: Term) -> Term:
    """Leaves one axis for each label that occurs twice or more."""
    labels = term.labels
    repeated = next((label for label in labels if labels.count(label) > 1), None)
    if repeated is None:
        return term
    first = labels.index(repeated)
    second = labels.index(repeated, first + 1)
    others = [axis for axis in range(len(labels)) if axis not in (first, second)]
    x = term.tensor.permute([*others, first, second])
    *outer, rows, columns = x.shape
    if not always_equal(rows, columns):
        raise Decline(f"the label '{repeated}' stands for both {rows} and {columns} elements")
    diagonal = b.reshape(x, (*outer, rows * rows)).slice(-1, 0, None, step=rows + 1)
    return _diagonal(b, Term(diagonal, [labels[axis] for axis in others] + [repeated]))


def _broadcast(b: Builder, terms: Sequence[Term]) -> list[Term]:
    """Gives each label one length in all terms. The run checks the lengths that only it knows."""
    lengths: dict[str, Size] = {}
    for term in terms:
        for label, length in zip(term.labels, term.tensor.shape):
            (lengths[label],) = broadcast_shapes((lengths.get(label, 1),), (length,))

    def expanded(term: Term) -> Term:
        shape = [lengths[label] for label in term.labels]
        if same_shape(shape, term.tensor.shape):
            return term
        return Term(broadcast(b, term.tensor, shape), term.labels)

    return [expanded(term) for term in terms]


def _summed(b: Builder, term: Term, needed: Collection[str]) -> Term:
    """Sums over each label that is not needed."""
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    if not axes:
        return term
    total = b.lower("ReduceSum", term.tensor, axes, keepdims=0)
    return Term(total, [label for label in term.labels if label in needed])


def _contracted(b: Builder, x: Term, y: Term, needed: Collection[str]) -> Term:
    """Contracts two terms as one product of [batch, rows, inner] and [batch, inner, columns]."""
    batch = [label for label in x.labels if label in y.labels and label in needed]
    inner = [label for label in x.labels if label in y.labels and label not in needed]
    rows = [label for label in x.labels if label not in y.labels]
    columns = [label for label in y.labels if label not in x.labels]

    def as_matrices(term: Term, first: Labels, second: Labels) -> Tensor:
        groups = [batch, first, second] if batch else [first, second]
        return b.reshape(term.arranged(batch + first + second), [prod(term.lengths(group)) for group in groups])

    product = b.lower("MatMul" if inner else "Mul", as_matrices(x, rows, inner), as_matrices(y, inner, columns))
    return Term(b.reshape(product, x.lengths(batch + rows) + y.lengths(columns)), batch + rows + columns)
