"""Where a photo or a volume lies in a model's input, so that results can go back to its own coordinates."""

from dataclasses import dataclass

import numpy as np

from onnx2cann.passes.arrays import Array, StaticShape


@dataclass(frozen=True)
class Placement:
    """Along each axis, a coordinate of the source becomes coordinate * scale + offset. Pixel i spans i to i + 1."""

    source: StaticShape
    extent: StaticShape  # of the input
    scales: tuple[float, ...]
    offsets: tuple[float, ...]

    @classmethod
    def unchanged(cls, shape: StaticShape) -> "Placement":
        return cls(shape, shape, (1,) * len(shape), (0,) * len(shape))

    @property
    def resized(self) -> StaticShape:
        """The source's lengths after scaling."""
        return tuple(round(length * scale) for length, scale in zip(self.source, self.scales))

    @property
    def margins(self) -> tuple[int, ...]:
        """What is added ahead of each axis, and then behind each. A negative margin is cut off."""
        ahead = tuple(map(int, self.offsets))
        return (*ahead, *(whole - start - length for whole, start, length in zip(self.extent, ahead, self.resized)))

    def followed_by(self, other: "Placement") -> "Placement":
        scales = tuple(first * second for first, second in zip(self.scales, other.scales))
        offsets = tuple(
            first * scale + second for first, scale, second in zip(self.offsets, other.scales, other.offsets)
        )
        return Placement(self.source, other.extent, scales, offsets)

    def corners_in_source(self, corners: Array) -> Array:
        """Takes and gives rows of x1, y1, x2, y2. What lies outside the photo is cut off."""
        offsets, scales, ends = (np.tile(pair[::-1], 2) for pair in (self.offsets, self.scales, self.source))
        return np.asarray(((corners - offsets) / scales).clip(0, ends))

    def labels_in_source(self, labels: Array) -> Array:
        """Gives each pixel of the source the label at its centre. The map covers the input, at any resolution."""
        for axis, length in enumerate(labels.shape):
            centres = (np.arange(self.source[axis]) + 0.5) * self.scales[axis] + self.offsets[axis]
            nearest = np.floor(centres * length / self.extent[axis]).astype(int).clip(0, length - 1)
            if not np.array_equal(nearest, np.arange(length)):
                labels = labels.take(nearest, axis)
        return labels
