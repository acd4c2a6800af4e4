"""If. One on a constant never gets here: importing replaces it by its branch."""

from onnx2cann.lowering.build.body import Body
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import negated
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.ir.sizes import Dim
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.host import If
from onnx2cann.lowering.rules.blocks import assign, of_one_rank, shape_for_either


@lowers("If")
def branch(b: Builder, condition: Sizes, *, then_branch: Body, else_branch: Body) -> list[Tensor]:
    """Each branch copies its results into tensors that both share."""
    holds = condition.item()
    if not isinstance(holds, Dim):
        taken = then_branch if holds else else_branch
        return taken.lower([])

    # The shared tensors can be sized only once both branches are built.
    with b.draft() as then_draft:
        then_results = then_branch.lower([])
    with b.draft() as else_draft:
        else_results = else_branch.lower([])
    pairs = [of_one_rank(x, y) for x, y in zip(then_results, else_results, strict=True)]
    results = [b.allocate(x.dtype, shape_for_either(x.shape, y.shape)) for x, y in pairs]

    with b.block(If(holds)):
        b.include(then_draft)
        assign(b, results, [from_then for from_then, _ in pairs])
    with b.block(If(negated(holds))):
        b.include(else_draft)
        assign(b, results, [from_else for _, from_else in pairs])
    return results
