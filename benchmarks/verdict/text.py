"""Damage to a CTC recogniser's probabilities, and a measure of it by the decoded strings."""

from itertools import groupby

import numpy as np

from benchmarks.verdict.damage import Damage, Outputs


class Recogniser:
    """A model whose one output is 1 x steps x classes, with the blank first."""

    def harm(self, got: list[Outputs], want: list[Outputs]) -> str:
        pairs = [(_steps(ours), _steps(theirs)) for ours, theirs in zip(got, want)]
        changes = [(_string(ours) != _string(theirs), abs(ours - theirs).max()) for ours, theirs in pairs]
        if any(differs and drift > 0.2 for differs, drift in changes):
            return "broken"
        return "sound" if all(not differs and drift <= 0.02 for differs, drift in changes) else "grey"

    def damages(self) -> list[Damage]:
        def on_one_line(change):
            def plant(samples, strength):
                [name] = samples[0]
                return [{name: change(_steps(samples[0]).copy(), strength)[None]}, *samples[1:]]

            return plant

        return [
            Damage("characters lost", (1, 2, 4), on_one_line(_lost)),
            Damage("characters replaced", (1, 2, 4), on_one_line(_replaced)),
            Damage("characters added", (1, 2, 4), on_one_line(_added)),
            Damage("a line reversed", (1,), on_one_line(lambda steps, _: steps[::-1])),
            Damage("a line cut short, as a share", (0.1, 0.5, 0.8), on_one_line(_cut_short)),
            Damage("confidence faded, as a share", (0.005, 0.05, 0.2, 0.45), on_one_line(_faded)),
        ]


def _steps(outputs):
    [y] = outputs.values()
    return y[0]


def _string(steps):
    return [label for label, _ in groupby(steps.argmax(1)) if label]


def _first_characters(steps, count):
    return np.isin(steps.argmax(1), _string(steps)[:count])


def _lost(steps, count):
    steps[_first_characters(steps, count)] = np.eye(1, steps.shape[1])
    return steps


def _replaced(steps, count):
    chosen = _first_characters(steps, count)
    steps[chosen] = np.roll(steps[chosen], 1, 1)
    return steps


def _added(steps, count):
    steps[np.flatnonzero(steps.argmax(1) == 0)[::-2][:count]] = np.eye(1, steps.shape[1], 7)
    return steps


def _cut_short(steps, share):
    steps[-round(share * len(steps)) :] = np.eye(1, steps.shape[1])
    return steps


def _faded(steps, share):
    return steps * np.float32(1 - share) + np.float32(share / steps.shape[1])
