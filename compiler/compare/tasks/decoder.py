"""What judging a detector needs to know of its outputs' layout."""

from collections.abc import Iterator

from onnx2cann.compiler.compare.tasks.base import Outputs
from onnx2cann.lowering.ir.tensor import Array

SAME_ROW = 0.02  # two rows are one detection if no column differs by more, as a share of its range


class Decoder:
    """One way in which a detector lays out its outputs."""

    kind: str
    image_size: tuple[int, int]
    names: tuple[str, ...]

    @property
    def is_final(self) -> bool:
        """Whether the boxes need no NMS."""
        raise NotImplementedError

    def room(self, outputs: Outputs) -> int:
        """How many rows each image has."""
        raise NotImplementedError

    def decode(self, outputs: Outputs, least_score: float) -> Iterator[tuple[Array, Array]]:
        """For each image, the boxes that reach the score: with each row's best class, and with all such classes."""
        raise NotImplementedError

    def masks(self, outputs: Outputs, image: int, boxes: Array) -> Array | None:
        """A plane of truth values for each box."""
        raise NotImplementedError

    def keypoints(self, outputs: Outputs, image: int, boxes: Array) -> Array | None:
        """For each box, points of x and y."""
        raise NotImplementedError

    def align(self, got: Outputs, want: Outputs) -> Outputs:
        raise NotImplementedError

    def fits(self, got: Outputs, want: Outputs) -> bool:
        return all(got[name].shape == want[name].shape for name in self.names)

    def rest_error(self, got: Outputs, want: Outputs) -> float:
        """Of the columns that are neither boxes nor scores, once aligned."""
        return 0
