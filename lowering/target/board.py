"""What `runner --probe` found on a real board."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Result(StrEnum):
    OK = "ok"
    MISSING = "missing"
    REFUSED = "refused"
    FAILED = "failed"
    CRASHED = "crashed"
    WRONG = "wrong"


@dataclass(frozen=True)
class Trial:
    """One distinct call, as the board ran it."""

    key: str
    function: str
    strided: bool  # whether an input was not contiguous
    result: Result
    status: int | None  # CANN's status, or the signal
    seconds: float | None
    source: str  # the file that says so

    @property
    def passed(self) -> bool:
        return self.result is Result.OK

    @property
    def symptom(self) -> str:
        """Continues a sentence that starts with the function's name."""
        kind = "signal" if self.result is Result.CRASHED else "status"
        code = f" with {kind} {self.status}" if self.status else ""
        return {
            Result.OK: "worked on the board",
            Result.MISSING: "is missing from the board's toolkit",
            Result.REFUSED: f"was refused on the board{code}",
            Result.FAILED: f"failed on the board{code}",
            Result.CRASHED: f"crashed on the board{code}",
            Result.WRONG: "gave wrong numbers on the board",
        }[self.result]


class Board:
    """The trials of any number of probes. Of two for one call, a failure stands, and otherwise the later one."""

    def __init__(self, trials: Iterable[Trial] = (), label: str = "") -> None:
        self.label = label  # the chips and the toolkits
        self._by_key: dict[str, Trial] = {}
        self._by_work: dict[str, list[Trial]] = {}
        self._missing: dict[str, Trial] = {}
        for trial in trials:
            earlier = self._by_key.get(trial.key)
            if earlier is None or earlier.passed:
                self._by_key[trial.key] = trial
            if trial.result is Result.MISSING:
                self._missing[trial.function] = trial
        for key, trial in self._by_key.items():
            self._by_work.setdefault(_work_of(key), []).append(trial)

    def trial(self, key: str) -> Trial | None:
        return self._by_key.get(key)

    def failure(self, function: str, key: str) -> Trial | None:
        """Returns the trial that rules a call out. What fails with contiguous inputs is taken to fail with any."""
        if function in self._missing:
            return self._missing[function]
        if own := self.trial(key):
            return None if own.passed else own
        alike = self._by_work.get(_work_of(key), ())
        return next((t for t in alike if t.function == function and not t.strided and not t.passed), None)

    def vouches_for(self, key: str, strided: bool) -> bool:
        """Whether the call worked, or its in-place twin, which lowering cannot yet tell from it."""
        return any(t.passed and t.strided == strided for t in self._by_work.get(_work_of(key), ()))


def _work_of(key: str) -> str:
    """Returns the part of a call's key that leaves out its strides and the choice of its twin."""
    return key.partition("-")[0]
