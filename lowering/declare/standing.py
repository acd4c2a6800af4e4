"""How far a legal call can be trusted on a board: from the probes, then the reports, then the vendor's tables."""

from enum import StrEnum
from typing import NamedTuple

from onnx2cann.lowering.declare.call_key import call_key
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.reports import Doubt, is_strided
from onnx2cann.lowering.declare.run_time import at_bounds, is_legal, l0_chain
from onnx2cann.lowering.target.board import Trial
from onnx2cann.lowering.target.chips import Chip


class State(StrEnum):
    """From the least trusted to the most."""

    FAILED = "failed on the board"
    BROKEN = "reported broken"
    DOUBTFUL = "doubtful"
    UNLISTED = "unlisted"
    LISTED = "listed"
    CONFIRMED = "confirmed on the board"


class Standing(NamedTuple):
    state: State
    symptom: str = ""  # continues a sentence that starts with the function's name
    source: str = ""

    @property
    def is_broken(self) -> bool:
        return self.state in (State.FAILED, State.BROKEN)


def standing(op: Op, chip: Chip) -> Standing:
    if chip.board is not None and not op.api.on_host:
        key = call_key(op)
        if failure := chip.board.failure(op.api.name, key):
            return Standing(State.FAILED, failure.symptom, failure.source)
        if chip.board.vouches_for(key, is_strided(op)):
            return Standing(State.CONFIRMED)
    for report in op.reports:
        if chip.family in report.families and (report.when is None or report.when(at_bounds(op))):
            return Standing(
                State.DOUBTFUL if isinstance(report, Doubt) else State.BROKEN, report.symptom, report.source
            )
    if not op.api.is_listed(chip):
        return Standing(State.UNLISTED, f"is not listed for the {chip.family.label}", op.source)
    return Standing(State.LISTED)


def is_usable(op: Op, chip: Chip) -> bool:
    """Whether the chip takes the call, and it is not known to break."""
    return is_legal(op, chip) and not standing(op, chip).is_broken


def trial_of(op: Op, chip: Chip) -> Trial | None:
    """Returns what a probe found for this very call."""
    return None if chip.board is None or op.api.on_host else chip.board.trial(call_key(op))


def uses_ai_cpu(op: Op, chip: Chip) -> bool:
    """Whether a kernel of the call falls back from the AI core to the chip's slow general processor."""
    return any(step.unit is Unit.SCALAR for step in l0_chain(op, chip).steps)
