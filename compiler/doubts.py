"""The calls of a program that may not work on a board, worst first."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from onnx2cann.lowering.declare.standing import Standing, State, standing
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip

_RANKING = (State.FAILED, State.BROKEN, State.DOUBTFUL, State.UNLISTED)


class DoubtedCalls(NamedTuple):
    """The calls of one function that are doubted for one reason."""

    function: str
    standing: Standing
    calls: list[Call]

    def __str__(self) -> str:
        state, symptom, source = self.standing
        count = "1 call" if len(self.calls) == 1 else f"{len(self.calls)} calls"
        return f"{state}: {self.function} ({count}) {symptom} ({source})"


def ranked_doubts(calls: Iterable[Call], chip: Chip) -> list[DoubtedCalls]:
    groups: dict[tuple[str, Standing], list[Call]] = defaultdict(list)
    for call in calls:
        groups[call.name, standing(call.op, chip)].append(call)
    doubts = [DoubtedCalls(name, why, group) for (name, why), group in groups.items() if why.state in _RANKING]
    return sorted(doubts, key=lambda doubt: (_RANKING.index(doubt.standing.state), -len(doubt.calls)))
