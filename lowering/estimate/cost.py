"""A roofline estimate of a call's time on a chip. Nothing here was measured; docs/estimate.md sources each figure."""

from dataclasses import dataclass

from onnx2cann.lowering.declare.l0 import Products, Step, Unit
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import at_bounds, l0_chain
from onnx2cann.lowering.estimate.loops import runs_of_calls
from onnx2cann.lowering.estimate.tiling import VECTOR_BYTES, Tiling, Untileable, tile
from onnx2cann.lowering.ir.sizes import ceil_div
from onnx2cann.lowering.ir.tensor import Storage, Tensor
from onnx2cann.lowering.routine import Routine
from onnx2cann.lowering.target.chips import Chip

CUBE_SIDE = 16  # the rows and the columns of the block that the cube unit multiplies in one cycle
CUBE_DEPTH_BYTES = 32  # the inner length of that block
LAUNCH_SECONDS = {Unit.NONE: 0, Unit.SCALAR: 2e-6, Unit.VECTOR: 2e-6, Unit.CUBE: 5e-6}
HOST_SECONDS = 5e-6  # for each aclnn call
COMPUTE_EFFICIENCY = 0.7
MEMORY_EFFICIENCY = 0.6
ROUND_CYCLES = 20  # to start one pass over a tile


@dataclass(frozen=True)
class StepCost:
    """The estimate for one L0 step. Its computing and its memory traffic overlap."""

    step: Step
    work: int  # multiply-adds in whole blocks on the cube; elsewhere operations
    bytes: int
    memory: str  # where most of them are: "L2" or "main"
    compute_seconds: float  # at the peak rate
    memory_seconds: float  # at the peak rate
    tiling: Tiling | None = None
    untileable: str = ""  # why there is no tiling, if one was tried

    @property
    def launch_seconds(self) -> float:
        return LAUNCH_SECONDS[self.step.unit]

    @property
    def likely_compute_seconds(self) -> float:
        return self.compute_seconds / COMPUTE_EFFICIENCY

    @property
    def likely_memory_seconds(self) -> float:
        return self.memory_seconds / MEMORY_EFFICIENCY

    @property
    def seconds(self) -> float:
        return self.launch_seconds + max(self.likely_compute_seconds, self.likely_memory_seconds)

    @property
    def bound(self) -> str:
        return _bottleneck(self.launch_seconds, self.likely_compute_seconds, self.likely_memory_seconds)


@dataclass(frozen=True)
class CallCost:
    """The estimate for all the runs of one call. Its `steps` are those of one run."""

    steps: list[StepCost]
    floor_seconds: float  # of its matrix products at the peak rates, were all else fused and every activation in L2
    runs: int = 1  # more inside a loop

    @property
    def seconds(self) -> float:
        return self.runs * (HOST_SECONDS + sum(step.seconds for step in self.steps))

    @property
    def launches(self) -> int:
        return self.runs * sum(cost.step.unit is not Unit.NONE for cost in self.steps)

    @property
    def unit(self) -> Unit:
        """The unit that characterises the call: the cube if any step uses it, then the scalar, then the vector."""
        used = {cost.step.unit for cost in self.steps}
        for unit in (Unit.CUBE, Unit.SCALAR, Unit.VECTOR):
            if unit in used:
                return unit
        return Unit.NONE

    @property
    def bound(self) -> str:
        launch = HOST_SECONDS + sum(cost.launch_seconds for cost in self.steps)
        compute = memory = 0.0
        for cost in self.steps:
            if cost.likely_compute_seconds >= cost.likely_memory_seconds:
                compute += cost.likely_compute_seconds
            else:
                memory += cost.likely_memory_seconds
        return _bottleneck(launch, compute, memory)


@dataclass(frozen=True)
class _Computation:
    """What a step asks of its unit. The fields other than `cycles` are those of StepCost."""

    work: int
    cycles: float
    tiling: Tiling | None = None
    untileable: str = ""


def estimate_calls(routine: Routine, chip: Chip) -> list[CallCost]:
    """Returns the estimate for each call, over one run of the routine."""
    return [estimate(call.op, chip, runs) for call, runs in zip(routine.calls, runs_of_calls(routine))]


def estimate(op: Op, chip: Chip, runs: int = 1) -> CallCost:
    """Returns the estimate for the call with its run-time sizes at their bounds."""
    op = at_bounds(op)
    steps = [_step_cost(step, chip) for step in l0_chain(op, chip).steps]
    cube_seconds = sum(cost.compute_seconds for cost in steps if cost.step.unit is Unit.CUBE)
    if cube_seconds == 0:
        return CallCost(steps, floor_seconds=0, runs=runs)
    memory_seconds = sum(x.static_nbytes / _bandwidth_for(x, chip) for x in (*op.inputs, *op.outputs))
    return CallCost(steps, floor_seconds=runs * max(cube_seconds, memory_seconds), runs=runs)


def _bottleneck(launch: float, compute: float, memory: float) -> str:
    """Returns the name of the longest of the three times."""
    if launch >= max(compute, memory):
        return "launch"
    return "compute" if compute >= memory else "memory"


def _step_cost(step: Step, chip: Chip) -> StepCost:
    if step.unit is Unit.NONE:
        return StepCost(step, work=0, bytes=0, memory="", compute_seconds=0, memory_seconds=0)
    moved = sum(x.type.static_nbytes for x in step.inputs) + sum(type.static_nbytes for type in step.results)
    if moved > chip.l2_mib * 2**20:
        from_main = moved
    else:
        from_main = sum(x.type.static_nbytes for x in step.inputs if _comes_from_outside(x))

    if step.products:
        computation = _on_cube(step, step.products, chip)
    elif step.unit is Unit.VECTOR and moved:
        computation = _on_vector_cores(step, chip)
    else:
        computation = _Computation(work=_operations(step), cycles=_operations(step))
    return StepCost(
        step,
        work=computation.work,
        bytes=moved,
        memory="main" if 2 * from_main >= moved else "L2",
        compute_seconds=computation.cycles / (chip.clock_mhz * 1e6),
        memory_seconds=from_main / chip.memory_bandwidth + (moved - from_main) / chip.l2_bandwidth,
        tiling=computation.tiling,
        untileable=computation.untileable,
    )


def _operations(step: Step) -> int:
    return round(step.passes * step.type.static_size)


def _on_cube(step: Step, products: Products, chip: Chip) -> _Computation:
    depth = CUBE_DEPTH_BYTES // step.inputs[0].type.dtype.itemsize
    blocks_a_product = ceil_div(products.m, CUBE_SIDE) * ceil_div(products.k, depth) * ceil_div(products.n, CUBE_SIDE)
    blocks = products.times * blocks_a_product
    return _Computation(work=blocks * CUBE_SIDE * depth * CUBE_SIDE, cycles=ceil_div(blocks, chip.cube_cores))


def _on_vector_cores(step: Step, chip: Chip) -> _Computation:
    work = _operations(step)
    width = max(x.type.dtype.itemsize for x in (step, *step.inputs))
    lanes = VECTOR_BYTES // width
    if step.run:
        lanes = min(lanes, step.run)
    cycles_on_all_cores = work / (lanes * chip.vector_cores)
    try:
        tiling = tile(step, chip)
    except Untileable as refusal:
        return _Computation(work, cycles_on_all_cores, untileable=str(refusal))
    # With less scratch memory than it could use, a function goes over each tile in several rounds.
    rounds_a_tile = ceil_div(tiling.maximum, tiling.temporary) if tiling.temporary else 1
    cycles = cycles_on_all_cores * chip.vector_cores / tiling.cores + tiling.tiles * rounds_a_tile * ROUND_CYCLES
    return _Computation(work, cycles, tiling)


def _bandwidth_for(x: Tensor, chip: Chip) -> float:
    return chip.memory_bandwidth if _comes_from_outside(x) else chip.l2_bandwidth


def _comes_from_outside(x: Step | Tensor) -> bool:
    """Whether `x` is a weight or an input, which no earlier kernel has left in L2."""
    while isinstance(x, Step) and x.unit is Unit.NONE:
        x = x.inputs[0]
    return isinstance(x, Tensor) and x.buffer.storage in (Storage.WEIGHT, Storage.INPUT)
