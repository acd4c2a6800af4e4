"""A roofline estimate of a call's time on a chip. Nothing here was measured; docs/estimate.md sources each figure."""

from dataclasses import dataclass
from math import prod

from onnx2cann.lowering.declare.l0 import Step, Unit
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import at_bounds, l0_chain
from onnx2cann.lowering.estimate.tiling import VECTOR_BYTES, Tiling, Untileable, tile
from onnx2cann.lowering.ir.tensor import Storage, Tensor
from onnx2cann.lowering.target.chips import Chip

CUBE_SIDE = 16
LAUNCH_SECONDS = {Unit.NONE: 0, Unit.SCALAR: 2e-6, Unit.VECTOR: 2e-6, Unit.CUBE: 5e-6}
HOST_SECONDS = 5e-6  # for each aclnn call
COMPUTE_EFFICIENCY, MEMORY_EFFICIENCY = 0.7, 0.6
ROUND_CYCLES = 20  # to start one pass over a tile


@dataclass(frozen=True)
class StepCost:
    step: Step
    work: int  # multiply-adds in whole blocks on the cube; elsewhere operations
    bytes: int
    memory: str  # where most of them are: "L2" or "main"
    compute_seconds: float  # at the peak rate, as is the next
    memory_seconds: float
    tiling: Tiling | None = None
    untileable: str = ""

    @property
    def parts(self) -> dict[str, float]:
        return {
            "launch": LAUNCH_SECONDS[self.step.unit],
            "compute": self.compute_seconds / COMPUTE_EFFICIENCY,
            "memory": self.memory_seconds / MEMORY_EFFICIENCY,
        }

    @property
    def seconds(self) -> float:
        launch, *overlapping = self.parts.values()
        return launch + max(overlapping)

    @property
    def bound(self) -> str:
        parts = self.parts
        return max(parts, key=parts.__getitem__)


@dataclass(frozen=True)
class CallCost:
    steps: list[StepCost]
    floor_seconds: float  # of its matrix products at the peak rates, were all else fused and every activation in L2

    @property
    def seconds(self) -> float:
        return HOST_SECONDS + sum(step.seconds for step in self.steps)

    @property
    def unit(self) -> Unit:
        used = {cost.step.unit for cost in self.steps}
        return next((unit for unit in (Unit.CUBE, Unit.SCALAR, Unit.VECTOR) if unit in used), Unit.NONE)

    @property
    def bound(self) -> str:
        totals = {"launch": HOST_SECONDS + sum(s.parts["launch"] for s in self.steps), "compute": 0.0, "memory": 0.0}
        for parts in (step.parts for step in self.steps):
            slower = max(("compute", "memory"), key=parts.__getitem__)
            totals[slower] += parts[slower]
        return max(totals, key=totals.__getitem__)


def estimate(op: Op, chip: Chip) -> CallCost:
    op = at_bounds(op)
    steps = [_step_cost(step, chip) for step in l0_chain(op, chip).steps]
    cube = sum(cost.compute_seconds for cost in steps if cost.step.unit is Unit.CUBE)
    rates = {True: chip.memory_bandwidth, False: chip.l2_bandwidth}
    memory = sum(x.nbytes / rates[_comes_from_outside(x)] for x in (*op.inputs, *op.outputs))
    return CallCost(steps, max(cube, memory) if cube else 0)


def _step_cost(step: Step, chip: Chip) -> StepCost:
    if step.unit is Unit.NONE:
        return StepCost(step, 0, 0, "", 0, 0)
    moved = sum(x.type.nbytes for x in step.inputs) + sum(type.nbytes for type in step.results)
    cold = moved if moved > chip.l2_mib << 20 else sum(x.type.nbytes for x in step.inputs if _comes_from_outside(x))
    memory_seconds = cold / chip.memory_bandwidth + (moved - cold) / chip.l2_bandwidth
    tiling, untileable = None, ""
    if step.products:
        depth = 2 * CUBE_SIDE // step.inputs[0].type.dtype.itemsize  # a block is 32 bytes deep
        times, *sides = step.products
        blocks = times * prod(-(-length // side) for length, side in zip(sides, (CUBE_SIDE, depth, CUBE_SIDE)))
        work, cycles = blocks * CUBE_SIDE * depth * CUBE_SIDE, float(-(-blocks // chip.cube_cores))
    else:
        cycles = work = round(step.passes * step.type.size)
    if step.unit is Unit.VECTOR and moved:
        width = max(x.type.dtype.itemsize for x in (step, *step.inputs))
        cycles /= min(VECTOR_BYTES // width, step.run or VECTOR_BYTES) * chip.vector_cores
        try:
            tiling = tile(step, chip)
        except Untileable as refusal:
            untileable = str(refusal)
        else:
            rounds = tiling.tiles * (-(-tiling.maximum // tiling.temporary) if tiling.temporary else 1)
            cycles = cycles * chip.vector_cores / tiling.cores + rounds * ROUND_CYCLES
    memory = "main" if 2 * cold >= moved else "L2"
    return StepCost(step, work, moved, memory, cycles / (chip.clock_mhz * 1e6), memory_seconds, tiling, untileable)


def _comes_from_outside(x: Step | Tensor) -> bool:
    """Whether it is a weight or an input, which no earlier kernel has left in L2."""
    while isinstance(x, Step) and x.unit is Unit.NONE:
        x = x.inputs[0]
    return isinstance(x, Tensor) and x.buffer.storage in (Storage.WEIGHT, Storage.INPUT)
