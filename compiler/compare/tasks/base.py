"""What the tasks share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from PIL import Image

from onnx2cann.compiler.compare.metrics import relative_error
from onnx2cann.lowering.ir.tensor import Array

Outputs = Mapping[str, Array]


@dataclass(frozen=True)
class Finding:
    """A task's result over some samples."""

    figures: dict[str, Any]
    summary: str
    badness: float  # ranks the samples
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    proves_nothing: str = ""  # why, if so


@dataclass(frozen=True)
class Task:
    output: str
    decisive: bool  # whether the task is known; a guess leaves a loose bound on the raw values in place

    name: ClassVar[str]

    @property
    def outputs(self) -> tuple[str, ...]:
        """All that it judges."""
        return (self.output,)

    def select(self, outputs: Outputs) -> Any:
        """What `measure` and `draw` take."""
        return outputs[self.output]

    def fits(self, got: Outputs, want: Outputs) -> bool:
        """Whether the shapes let it judge."""
        return got[self.output].shape == want[self.output].shape

    def measure(self, got: Any, want: Any) -> Any:
        """What `conclude` needs to know of one sample: small, and able to cross to another process."""
        raise NotImplementedError

    def conclude(self, measurements: Sequence[Any]) -> Finding:
        raise NotImplementedError

    def align(self, got: Outputs, want: Outputs) -> Outputs:
        """Those of `got` whose order means nothing, in the order of `want`."""
        return {}

    def rest_error(self, got: Outputs, want: Outputs) -> float:
        """Of what the task does not judge in its outputs, once aligned."""
        return 0 if self.decisive else relative_error(got[self.output], want[self.output])

    def draw(self, picture: Image.Image, output: Any, other: Any) -> Image.Image:
        """The first image's result on its picture. `other` is the other side's output."""
        return picture


def colour(label: int) -> tuple[int, int, int]:
    palette = ("e69f00", "56b4e9", "009e73", "f0e442", "7fa6ff", "cc79a7", "b79ce0", "a6d854")
    red, green, blue = bytes.fromhex(palette[label % len(palette)])
    return red, green, blue
