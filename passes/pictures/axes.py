"""Which axes of an input hold a picture's channels, height and width."""

from onnx2cann.passes.arrays import StaticShape

CHANNELS_FIRST, CHANNELS_LAST = -3, -1  # the axis of the channels


def channel_axis(shape: StaticShape) -> int | None:
    """Returns the axis of the channels, -3 or -1, if the shape can hold a picture or a batch of them."""
    if len(shape) not in (3, 4) or 0 in shape:
        return None
    for axis in (CHANNELS_FIRST, CHANNELS_LAST):
        if shape[axis] in (1, 3):
            return axis
    return None


def spatial_axes(shape: StaticShape) -> tuple[int, ...]:
    """Returns the axes of a picture's height and width, or a volume's three, or none."""
    if len(shape) == 5:
        return 2, 3, 4
    if (axis := channel_axis(shape)) is None:
        return ()
    height = len(shape) - (2 if axis == CHANNELS_FIRST else 3)
    return height, height + 1
