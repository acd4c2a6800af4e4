"""Decodes the masks of a large volume slab by slab, since its scores would not fit in memory."""

from onnx2cann.compiler.tasks.masks.layouts import LabelMap, Masks


class MaskSlabs:
    def __init__(self, axis: int) -> None:
        self._axis, self._slabs = axis, list[Masks]()

    def add(self, masks: Masks) -> None:
        self._slabs.append([layer.without_scores() for layer in masks])

    def joined(self) -> Masks:
        slabs, self._slabs = self._slabs, []
        return [LabelMap.joined(parts, self._axis) for parts in zip(*slabs)]
