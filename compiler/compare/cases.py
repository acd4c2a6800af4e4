"""Lists the samples of a comparison, each with its labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.score.scorer import Case
from onnx2cann.compiler.data.labels.find import open_labels
from onnx2cann.compiler.data.labels.truth import Labels
from onnx2cann.compiler.data.sets import Inputs, SampleSet, list_samples
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import Error
from onnx2cann.passes.read.load import ModelFile

_EXAMPLE = "name each label file as its picture, as in photos/a.jpg and labels/a.txt"


@dataclass
class Cases:
    items: Iterable[Case]  # a list, unless the user's iterable is read as the comparison goes
    samples: SampleSet | None = None  # None for random data
    labels: Labels | None = None
    unlabelled: list[str] = field(default_factory=list)  # the samples without a label file
    inputs: Inputs | None = None  # as the user gave them

    @property
    def count(self) -> int | None:
        return len(self.items) if isinstance(self.items, list) else None

    @property
    def notes(self) -> list[str]:
        notes = self.samples.notes if self.samples else []
        if self.labels and self.unlabelled:
            fate = "taken to hold no objects" if self.labels.has_a_file_for_each else "left out of the labelled figures"
            count, first = counted(len(self.unlabelled), "sample"), self.unlabelled[0]
            notes.append(f"{self.labels.path} has nothing for {count}, such as {first}: {fate}")
        return notes


def list_cases(runner: Runner, inputs: Inputs | None) -> Cases:
    path, names = runner.settings.labels, list(runner.input_types[0])
    if path is None:
        if inputs is None:
            return Cases([Case(None)])
        samples = list_samples(inputs, names)
        cases = Cases(map(Case, samples.entries), samples)
    else:
        labels = open_labels_for(runner, path)
        excluded = path if labels.results == "masks" else None
        samples = list_samples(_with_the_labelled(inputs, labels, names), names, excluded)
        cases = Cases([], samples, labels)
        cases.items = _labelled(samples, labels, cases.unlabelled)
    cases.inputs = inputs
    if samples.count is not None:
        cases.items = list(cases.items)  # so that a bad label is found before the first run
    return cases


def open_labels_for(runner: Runner, path: Path) -> Labels:
    has_keypoints = _metadata(runner.model).get("task") == "pose"
    return open_labels(path, has_keypoints=has_keypoints, for_classes=_gives_a_row_of_scores(runner))


def _with_the_labelled(inputs: Inputs | None, labels: Labels, names: list[str]) -> Inputs:
    """Adds the pictures that the labels name, where the first input has none."""
    if inputs is None:
        return labels.samples()
    if isinstance(inputs, dict) and names and names[0] not in inputs:
        return [{names[0]: path, **inputs} for path in labels.samples()]
    return inputs


def _labelled(samples: SampleSet, labels: Labels, unlabelled: list[str]) -> Iterator[Case]:
    count = 0
    for entry in samples.entries:
        if entry.path is None:
            raise Error("labels are found by their samples' file names, which arrays lack", "give the samples as files")
        if not labels.is_sample(entry.path):
            samples.left_out[entry.path.suffix.lower()] += 1
            continue
        count += 1
        if (truth := labels.truth_of(entry.path)) is None:
            unlabelled.append(entry.name)
        yield Case(entry, truth or labels.truth_without_file(entry.path))
    if count and len(unlabelled) == count:
        raise Error(f"{labels.path} labels none of the samples, such as {unlabelled[0]}", _EXAMPLE)
    if count > 1 and labels.results == "masks" and labels.path.is_file():
        raise Error(f"{labels.path} is one mask, but there are {count} samples", "give a folder of masks")


def _metadata(model: ModelFile) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.proto.metadata_props}


def _gives_a_row_of_scores(runner: Runner) -> bool:
    """Whether a folder of pictures can only be meant as classes, since no output is a map."""
    if runner.settings.task != "auto":
        return runner.settings.task == "classification"
    outputs = runner.module.routine.outputs if runner.module else runner.graphs[0].outputs
    shapes = [y.shape or () for y in outputs.values()]
    return all(sum(not isinstance(length, int) or length > 1 for length in shape[1:]) == 1 for shape in shapes)
