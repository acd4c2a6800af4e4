"""Everything that compiling a model yields, as plain data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from onnx2cann.compiler.doubts import DoubtedCalls, ranked_doubts
from onnx2cann.compiler.optimise.memory_plan import MemoryPlan
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.standing import State, standing, trial_of, uses_ai_cpu
from onnx2cann.lowering.estimate.om import om_seconds
from onnx2cann.lowering.ir.dtypes import F16, F16_MAX
from onnx2cann.lowering.ir.tensor import Buffer, Storage, TensorType
from onnx2cann.lowering.ops.activations import Clamp
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.rules.catalogue import traits_of
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.fates import Fate
from onnx2cann.passes.graph import main_origin
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.quantised.operators import is_quantised_operator

InputTypes = Sequence[Mapping[str, TensorType]]  # for each set of shapes


@dataclass(frozen=True, eq=False)
class Variant:
    """The calls and the memory plan for one set of input shapes."""

    routine: Routine
    plan: MemoryPlan
    pixels: tuple[PixelInput, ...] = ()
    fates: Mapping[str, Fate] = field(default_factory=dict)  # why nodes have no call; older files do not say


@dataclass(frozen=True, eq=False)
class Module:
    chip: Chip
    precision: str
    variants: tuple[Variant, ...]  # they share their weights and one arena
    node_types: dict[str, str]  # the operator of each node of the ONNX file
    notes: Sequence[str] = ()  # what the compiler assumed; a .cann file does not keep them
    module_paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the PyTorch modules around a node

    def main_node(self, call: Call, value: str = "") -> str:
        return main_origin(call.nodes_of(value), self.node_types, traits_of)

    @property
    def routine(self) -> Routine:
        """That of the first set of shapes, which stands for all where only one is shown."""
        return self.variants[0].routine

    @property
    def pixel_inputs(self) -> list[PixelInput]:
        """The inputs that take a camera's bytes, in all the sets of shapes."""
        return [pixels for variant in self.variants for pixels in variant.pixels]

    @property
    def input_types(self) -> InputTypes:
        return [{name: x.type for name, x in variant.routine.inputs.items()} for variant in self.variants]

    @property
    def arena_bytes(self) -> int:
        return max(variant.plan.arena_bytes for variant in self.variants)

    @property
    def weights(self) -> list[Buffer]:
        return list(dict.fromkeys(b for variant in self.variants for b in variant.routine.buffers(Storage.WEIGHT)))

    @property
    def weight_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.weights)

    @property
    def unlisted(self) -> dict[str, int]:
        """Counts the calls of each function that neither the vendor's tables nor a probe vouch for."""
        most = Counter[str]()  # in any set of shapes
        for variant in self.variants:
            calls = [call for call in variant.routine.calls if not call.op.api.is_listed(self.chip)]
            most |= Counter(call.name for call in calls if standing(call.op, self.chip).state is not State.CONFIRMED)
        return dict(most.most_common())

    @property
    def doubts(self) -> list[DoubtedCalls]:
        """Those of every set of shapes, since a call may break at one size alone."""
        return ranked_doubts((call for variant in self.variants for call in variant.routine.calls), self.chip)

    @property
    def ai_cpu_calls(self) -> dict[str, int]:
        return dict(Counter(call.name for call in self.routine.calls if uses_ai_cpu(call.op, self.chip)))

    def measured_seconds(self, call: Call) -> float | None:
        trial = trial_of(call.op, self.chip)
        return trial.seconds if trial and trial.passed else None

    @property
    def host_steps(self) -> dict[str, int]:
        return dict(Counter(call.name for call in self.routine.calls if call.op.api.on_host))

    @property
    def synchronisations(self) -> dict[str, int]:
        """The calls at which the host waits for the device before the end of a run."""
        return dict(Counter(call.name for call in self.routine.calls if call.op.synchronises))

    def om_seconds(self, variant: Variant | None = None) -> float:
        """Estimates the time of the fused .om, in which the layers that read quantised tensors run in INT8."""
        quantising = {name for name, op in self.node_types.items() if is_quantised_operator(op)}
        return om_seconds((variant or self.variants[0]).routine, self.chip, quantising)

    @property
    def is_quantised(self) -> bool:
        return any(
            is_quantised_operator(self.node_types.get(node, "")) for call in self.routine.calls for node in call.nodes
        )

    @property
    def caveats(self) -> list[str]:
        """Those of every set of shapes, each with the most calls that one set has."""
        calls, counts = list[Call](), Counter[tuple[str, str]]()
        for own in (variant.routine.calls for variant in self.variants):
            calls += own
            counts |= Counter((call.name, caveat) for call in own if (caveat := call.op.caveat(self.chip)))
        notes = [f"{count} calls of {name} {caveat}" for (name, caveat), count in counts.items()]
        if self.is_quantised:
            notes.append("the calls compute this quantised model in floating point; only `export` gives INT8's speed")
        halves = [w.data.view(np.uint16) & 0x7FFF for w in self.weights if w.dtype == F16 and w.data is not None]
        if self.chip.saturates and any(0x7C00 in bits for bits in halves):
            notes.append("a float16 constant is infinite, and this chip turns results that are infinite into 65504")
        if any(0x7BFF in bits for bits in halves) or any(_has_clipped_operand(call.op) for call in calls):
            notes.append("a constant reaches 65504, the end of float16's range, to which larger ones are clipped")
        return notes

    @property
    def warnings(self) -> list[str]:
        reported = [str(doubt) for doubt in self.doubts if doubt.standing.state is not State.UNLISTED]
        if not (unlisted := self.unlisted):
            return [*self.notes, *reported, *self.caveats]
        summary = (
            f"{sum(unlisted.values())} calls are not listed for the {self.chip.family.label} in the vendor's tables "
            f"and may not run there: {', '.join(f'{name} ({count})' for name, count in unlisted.items())}"
        )
        return [*self.notes, *reported, summary, *self.caveats]


def _has_clipped_operand(op: Op) -> bool:
    """A bound at the end of the range means no bound, and is no loss."""
    if isinstance(op, Clamp) or not any(x.dtype == F16 for x in op.inputs):
        return False
    return any(p.c_type == "aclScalar*" and value in (F16_MAX, -F16_MAX) for p, value in op.arguments)
