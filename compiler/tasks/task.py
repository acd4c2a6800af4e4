"""What a task is made of: a decoder for one layout of outputs, and a way to score what it decodes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.drawing import Drawing
from onnx2cann.compiler.tasks.metric import AnyMetric

Result = TypeVar("Result")  # what one image holds: its boxes, its masks, its text
Measurement = TypeVar("Measurement")  # how two results differ; small, and able to cross to another process

DEFAULT_CONFIDENCE = 0.25
DEFAULT_NMS_IOU = 0.45


@dataclass(frozen=True)
class Thresholds:
    conf: float = DEFAULT_CONFIDENCE
    iou: float = DEFAULT_NMS_IOU
    min_dice: float | None = None


@dataclass(frozen=True)
class Finding:
    """A task's result over some images."""

    figures: dict[str, Any]
    summary: str
    badness: float  # ranks the samples
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubt: str = ""  # why the images prove nothing, if so
    beyond_labels: list[str] = field(default_factory=list)  # those of the faults that no labelled figure can show


class Decoder(ABC, Generic[Result]):
    """One way in which a model lays out a task's results."""

    kind: str  # how reports name the layout
    outputs: tuple[str, ...]  # those that it reads
    is_guess: bool = False  # whether the outputs may mean something else, so that their raw values must agree too
    reads_every_value: bool = True  # whether its results can stand for the raw values

    @abstractmethod
    def decode(self, outputs: Arrays, inputs: Arrays) -> Sequence[Result]:
        """Returns the result of each image of the batch."""

    def fits(self, got: Arrays, want: Arrays) -> bool:
        """Whether `got` is laid out as the oracle's outputs are."""
        return all(got[name].shape == want[name].shape for name in self.outputs)


@dataclass(frozen=True)
class Task(ABC, Generic[Result, Measurement]):
    """A subclass with its own `name`, anywhere in this package, is a task: `recognise.py` finds it."""

    decoder: Decoder[Result]
    thresholds: Thresholds
    class_names: tuple[str, ...] = ()

    name: ClassVar[str]  # for --task
    results: ClassVar[str]  # what it compares, in the plural; also the key under which --decoder returns them
    order: ClassVar[int] = 50  # tasks with surer signs are tried first
    in_metadata: ClassVar[tuple[str, ...]] = ()  # Ultralytics' names for it
    has_pictures: ClassVar[bool] = False  # whether `draw` shows anything
    metric: ClassVar[type[AnyMetric] | None] = None  # what holds its results against labels

    @classmethod
    @abstractmethod
    def recognise(cls, clues: Clues) -> Decoder[Result] | None:
        """Returns a decoder if some of the outputs show strong signs of this task, or fit it where it is stated."""

    @classmethod
    @abstractmethod
    def from_user(cls, fields: Mapping[str, Any], clues: Clues) -> Result:
        """Converts what a --decoder returned for one image. Raises ValueError if that makes no sense."""

    def are_comparable(self, got: Result, want: Result) -> bool:
        """Whether two results have the same form. A user's decoder may give any."""
        return True

    @abstractmethod
    def measure(self, got: Result, want: Result) -> Measurement:
        """Compares one image's results."""

    @abstractmethod
    def conclude(self, measurements: Sequence[Measurement]) -> Finding:
        """Judges all images together."""

    def conclude_sample(self, measurements: Sequence[Measurement]) -> Finding:
        """Judges the images of one sample. A fault here fails the whole set, however good the rest is."""
        return self.conclude(measurements)

    def raw_error(self, measurements: Sequence[Measurement]) -> float | None:
        """Returns the error of the raw values, for outputs whose rows may come in any order. Otherwise None."""
        return None

    def draw(self, got: Result, want: Result) -> Drawing | None:
        """Returns what a page shows of one image."""
        return None

    def class_count(self, result: Result) -> int | None:
        """Returns how many classes the model has, if a result shows that."""
        return None

    def class_name(self, label: int) -> str:
        if 0 <= label < len(self.class_names):
            return f"class {label} ({self.class_names[label]})"
        return f"class {label}"


AnyTask = Task[Any, Any]
