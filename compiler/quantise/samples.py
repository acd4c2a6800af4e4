"""Divides the samples into those that calibrate and those that judge."""

import os
from collections.abc import Iterator
from contextlib import suppress

from onnx2cann.compiler.compare.cases import open_labels_for
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.data.sets import Entry, Inputs, list_samples
from onnx2cann.compiler.quantise.statistics import Feeds
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import Error

ENOUGH = 16
_HELD_OUT = 4  # one in this many


class Samples:
    """`runner` reads them for the float model."""

    def __init__(self, runner: Runner, inputs: Inputs | None) -> None:
        self._runner, names = runner, list(runner.input_types[0])
        labelled = _labelled_entries(runner, names)
        if inputs is None and not labelled:
            raise Error("quantising needs real samples to calibrate on", "give a folder of photos with --input")
        given = list_samples(inputs, names, runner.settings.labels) if inputs is not None else None
        entries = list(given.entries) if given else labelled
        self.notes = given.notes if given else []

        apart = {os.path.realpath(entry.path) for entry in labelled if entry.path}
        others = [entry for entry in entries if not entry.path or os.path.realpath(entry.path) not in apart]
        if labelled and others:
            calibrating, self.judging = others, labelled
        else:
            self.judging = entries[_HELD_OUT - 1 :: _HELD_OUT] or entries[-1:]
            held_out = {entry.name for entry in self.judging}
            calibrating = [entry for entry in entries if entry.name not in held_out] or entries
        if len(entries) == 1 and self.judging == calibrating:
            self.notes.append("the one sample both calibrates and judges, so the verdict flatters the model")
        self.calibrating = self._usable(calibrating)
        if len(self.calibrating) < ENOUGH:
            count = counted(len(self.calibrating), "sample")
            self.notes.append(f"the calibration has only {count}; give at least {ENOUGH} that are like the real ones")

    def feeds(self, most: int | None = None) -> Iterator[Feeds]:
        """Reads the calibrating samples, or that many of them, evenly spread."""
        count = len(self.calibrating)
        picked = min(most or count, count)
        return (self._read(self.calibrating[number * count // picked]) for number in range(picked))

    def _read(self, entry: Entry) -> Feeds:
        return self._runner.read(entry).window().feeds

    def _usable(self, entries: list[Entry]) -> list[Entry]:
        usable, blank, errors = list[Entry](), list[Entry](), list[Error]()
        for entry in entries:
            try:
                sample = self._runner.read(entry)
            except Error as error:
                errors.append(error)
                continue
            (blank if sample.is_blank else usable).append(entry)
        if not usable and not blank:
            raise errors[0] if errors else Error("no samples are given", "give at least one")
        if errors:
            self.notes.append(f"{counted(len(errors), 'sample')} could not be read: {errors[0].cause}")
        if blank:
            fate = "left out" if usable else "all that there is, so the ranges will not suit real data"
            self.notes.append(f"{counted(len(blank), 'blank sample')}, such as {blank[0].name}: {fate}")
        return usable or blank


def _labelled_entries(runner: Runner, names: list[str]) -> list[Entry]:
    """Returns the samples that the labels themselves name, as a data.yaml does."""
    if runner.settings.labels is None:
        return []
    labels = open_labels_for(runner, runner.settings.labels)
    with suppress(Error):
        return list(list_samples(labels.samples(), names).entries)
    return []
