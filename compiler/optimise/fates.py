"""Follows the optimiser, to learn why a node ends up without a call."""

from collections.abc import Mapping

from onnx2cann.lowering.routine import Routine
from onnx2cann.passes.fates import Fate, Reason
from onnx2cann.passes.pipeline import Observer


class FateRecorder:
    """An observer of `optimise` that passes on what it sees. `fates` starts as the import passes left it."""

    def __init__(self, routine: Routine, fates: Mapping[str, Fate], observe: Observer) -> None:
        self._fates, self._observe = dict(fates), observe
        self._called = _called_nodes(routine)

    def __call__(self, name: str, routine: Routine, counts: Mapping[str, int]) -> None:
        called = _called_nodes(routine)
        for node in self._called - called:
            if node in self._fates and self._fates[node].reason is Reason.VIEW:  # any other reason still holds
                self._fates[node] = Fate(Reason.UNUSED if name == "lower" else Reason.IN_PLACE)
        self._called = called
        self._observe(name, routine, counts)

    @property
    def fates(self) -> dict[str, Fate]:
        """Those of the nodes without a call, and of duplicates, which their twin's calls name as well."""
        return {
            node: fate
            for node, fate in self._fates.items()
            if node not in self._called or fate.reason is Reason.DUPLICATE
        }


def _called_nodes(routine: Routine) -> set[str]:
    return {node for call in routine.calls for node in call.nodes}
