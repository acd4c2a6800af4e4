"""A program in JSON's types."""

from dataclasses import asdict
from typing import Any

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import live_bytes
from onnx2cann.compiler.store.layout import argument_to_json
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.estimate.cost import CallCost, StepCost, estimate
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.target.chips import Chip

Json = dict[str, Any]


def describe(module: Module, level: str = "aclnn") -> Json:
    """The first set of shapes is described at the top level, and any others under `other_shapes`."""
    first, *others = (_variant(variant, module.chip, level) for variant in module.variants)
    return {
        "soc": module.chip.name,
        "precision": module.precision,
        "arena_bytes": module.arena_bytes,
        "weight_bytes": module.weight_bytes,
        "warnings": module.warnings,
        **first,
        "other_shapes": others,
    }


def _variant(variant: Variant, chip: Chip, level: str) -> Json:
    def tensor(x: Tensor) -> Json:
        place = {"arena_offset": variant.plan.offsets[x.buffer]} if x.buffer in variant.plan.offsets else {}
        return {
            "name": x.buffer.name,
            "dtype": x.dtype.name,
            **dict(zip(("shape", "strides", "offset"), argument_to_json((x.shape, x.strides, x.offset), tensor, str))),
            "format": x.format,
            "storage": x.buffer.storage.value,
            **place,
        }

    costs = [estimate(call.op, chip) for call in variant.routine.calls]
    return {
        "peak_live_bytes": max(live_bytes(variant.routine), default=0),
        "estimate": {
            "seconds": sum(cost.seconds for cost in costs),
            "floor_seconds": sum(cost.floor_seconds for cost in costs),
            "method": "a roofline estimate, not a measurement",
        },
        "sizes": [
            {"name": symbol.name, "low": symbol.low, "high": symbol.high, "formula": symbol.formula or None}
            for symbol in variant.routine.symbols()
        ],
        "inputs": list(map(tensor, variant.routine.inputs.values())),
        "outputs": list(map(tensor, variant.routine.outputs.values())),
        "calls": [
            {
                "op": call.name,
                "nodes": list(call.nodes),
                "listed": call.op.api.is_listed(chip),
                "note": call.note,
                "synchronises": call.op.synchronises,
                "l0": [part.step.name for part in cost.steps],
                "args": {p.name: argument_to_json(argument, tensor, str) for p, argument in call.op.arguments},
                "estimate": {"seconds": cost.seconds, "unit": cost.unit.value, "bound": cost.bound},
                **({"steps": [_step(part, cost) for part in cost.steps]} if level == "l0" else {}),
            }
            for call, cost in zip(variant.routine.calls, costs)
        ],
    }


def _step(cost: StepCost, call: CallCost) -> Json:
    """An input is a tensor's name, or the position of an earlier step."""
    step, chain = cost.step, [part.step for part in call.steps]
    figures = {
        "seconds": cost.seconds,
        "bound": cost.bound,
        "work": cost.work,
        "bytes": cost.bytes,
        "memory": cost.memory,
    }
    return {
        "op": step.name,
        "unit": step.unit.value,
        "inputs": [x.buffer.name if isinstance(x, Tensor) else chain.index(x) for x in step.inputs],
        "results": [{"dtype": type.dtype.name, "shape": list(type.shape)} for type in step.results],
        "estimate": None if step.unit is Unit.NONE else figures,
        "tiling": asdict(cost.tiling) if cost.tiling else cost.untileable or None,
    }
