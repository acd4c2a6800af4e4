"""A program in JSON's types."""

from dataclasses import asdict
from typing import Any

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import live_bytes
from onnx2cann.compiler.store.layout import argument_to_json
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.standing import standing
from onnx2cann.lowering.estimate.cost import CallCost, StepCost, estimate_calls
from onnx2cann.lowering.estimate.om import is_calibrated
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.routine import Call
from onnx2cann.passes.pictures.pixel_input import PixelInput

Json = dict[str, Any]


def describe(module: Module, level: str = "aclnn") -> Json:
    """Describes the first set of shapes at the top level, and any others under `other_shapes`."""
    first, *others = (_variant(module, variant, level) for variant in module.variants)
    return {
        "soc": module.chip.name,
        "precision": module.precision,
        "arena_bytes": module.arena_bytes,
        "weight_bytes": module.weight_bytes,
        "warnings": module.warnings,
        **first,
        "other_shapes": others,
    }


def _variant(module: Module, variant: Variant, level: str) -> Json:
    chip = module.chip

    def tensor(x: Tensor) -> Json:
        description = {
            "name": x.buffer.name,
            "dtype": x.dtype.name,
            "shape": argument(x.shape),
            "strides": argument(x.strides),
            "offset": argument(x.offset),
            "format": x.format,
            "storage": x.buffer.storage.value,
        }
        if x.buffer in variant.plan.offsets:
            description["arena_offset"] = variant.plan.offsets[x.buffer]
        return description

    def argument(value: Any) -> Any:
        return argument_to_json(value, tensor_to_json=tensor, dim_to_json=str)

    def call_with_cost(call: Call, cost: CallCost) -> Json:
        description: Json = {
            "op": call.name,
            "nodes": list(call.nodes),
            "listed": call.op.api.is_listed(chip),
            "state": standing(call.op, chip).state.value,
            "measured_seconds": module.measured_seconds(call),
            "note": call.note,
            "synchronises": call.op.synchronises,
            "l0": [step_cost.step.name for step_cost in cost.steps],
            "args": {parameter.name: argument(value) for parameter, value in call.op.arguments},
            "estimate": {"seconds": cost.seconds, "unit": cost.unit.value, "bound": cost.bound, "runs": cost.runs},
        }
        if level == "l0":
            description["steps"] = [_step(step_cost, cost) for step_cost in cost.steps]
        return description

    costs = estimate_calls(variant.routine, chip)
    return {
        "peak_live_bytes": max(live_bytes(variant.routine), default=0),
        "estimate": {
            "seconds": sum(cost.seconds for cost in costs),
            "launches": sum(cost.launches for cost in costs),
            "floor_seconds": sum(cost.floor_seconds for cost in costs),
            "om_seconds": module.om_seconds(variant),
            "om_calibrated": is_calibrated(chip),
            "method": "a roofline estimate, not a measurement",
        },
        "measured": _measured(module, variant),
        "sizes": [
            {"name": symbol.name, "low": symbol.low, "high": symbol.high, "formula": symbol.formula or None}
            for symbol in variant.routine.symbols()
        ],
        "frames": list(map(_frame, variant.pixels)),
        "inputs": list(map(tensor, variant.routine.inputs.values())),
        "outputs": list(map(tensor, variant.routine.outputs.values())),
        "calls": [call_with_cost(call, cost) for call, cost in zip(variant.routine.calls, costs)],
    }


def _measured(module: Module, variant: Variant) -> Json | None:
    """Sums the times of the calls that a probe ran, each on its own."""
    if module.chip.board is None:
        return None
    times = [seconds for call in variant.routine.calls if (seconds := module.measured_seconds(call)) is not None]
    return {"board": module.chip.board.label, "calls": len(times), "seconds": sum(times)}


def _frame(pixels: PixelInput) -> Json:
    """Each pair is x and then y. A coordinate of the model, less the offset and over the scale, is the frame's."""
    scales, offsets = pixels.scales_and_offsets
    return {
        "input": pixels.name,
        "pixels": pixels.frame.format,
        "size": list(pixels.frame.size[::-1]),
        "stride": list(pixels.frame.stored[::-1]),
        "scale": list(scales[::-1]),
        "offset": list(offsets[::-1]),
    }


def _step(cost: StepCost, call_cost: CallCost) -> Json:
    """Describes an L0 step. Each of its inputs is a tensor's name, or the position of an earlier step."""
    step = cost.step
    chain = [step_cost.step for step_cost in call_cost.steps]
    tiling = asdict(cost.tiling) if cost.tiling else cost.untileable
    figures = {
        "seconds": cost.seconds,
        "bound": cost.bound,
        "work": cost.work,
        "bytes": cost.bytes,
        "memory": cost.memory,
    }
    return {
        "op": step.name,
        "kernel": None if step.unit is Unit.NONE else step.kernel,
        "unit": step.unit.value,
        "inputs": [x.buffer.name if isinstance(x, Tensor) else chain.index(x) for x in step.inputs],
        "results": [{"dtype": type.dtype.name, "shape": list(type.shape)} for type in step.results],
        "estimate": None if step.unit is Unit.NONE else figures,
        "tiling": tiling or None,
    }
