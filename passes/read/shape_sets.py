"""Spells out the sets of input shapes that several batch or image sizes stand for."""

from collections.abc import Mapping, Sequence
from itertools import chain, product

from onnx2cann.errors import Error, did_you_mean
from onnx2cann.passes.read.interface import declared_inputs
from onnx2cann.passes.read.load import ModelFile

Shapes = Mapping[str, Sequence[int]]
MAX_SHAPE_SETS = 100


def shape_sets(
    model: ModelFile, given: Shapes, batch_sizes: Sequence[int], image_sizes: Sequence[Sequence[int]]
) -> list[Shapes]:
    """The sizes go to the dimensions that are -1 in `given`, as in ATC, or else to those that the model leaves free."""
    if not isinstance(given, Mapping):
        raise Error(f"input_shapes={given!r} does not name the inputs", 'write {"images": (1, 3, 640, 640)}')
    if not batch_sizes and not image_sizes:
        return [given]
    if any(len(size) != 2 for size in image_sizes) or any(n < 1 for n in chain(batch_sizes, *image_sizes)):
        raise Error("batch sizes must be above 0, and image sizes pairs", 'write 1,2,4 or "416,416;640,640"')
    if (len(batch_sizes) or 1) * (len(image_sizes) or 1) > MAX_SHAPE_SETS:
        raise Error(f"those sizes make over {MAX_SHAPE_SETS} sets of shapes", "ask for fewer")
    templates, batched, images = {name: list(shape) for name, shape in given.items()}, [], {}
    inputs = declared_inputs(model)
    for name in given:
        if name not in inputs:
            raise Error(f"{model.label} has no input '{name}'", did_you_mean(name, inputs))
    for name, (_, declared) in inputs.items():
        free = [-1 if isinstance(size, str) else size for size in declared or ()]
        marks = templates[name] if -1 in templates.get(name, ()) else free
        if batch_sizes and marks[:1] == [-1]:
            batched.append(name)
        if image_sizes and len(axes := [axis for axis in range(1, len(marks)) if marks[axis] == -1]) == 2:
            images[name] = axes
        if name in batched or name in images:
            templates.setdefault(name, free)
    if (batch_sizes and not batched) or (image_sizes and not images):
        lacking = "a free first dimension" if batch_sizes and not batched else "a free height and width"
        raise Error(f"no input of {model.label} has {lacking}", "export it with dynamic axes, or mark them -1")

    sets: list[Shapes] = []
    for batch, image in product(batch_sizes or [0], image_sizes or [()]):
        sizes = {(name, 0): batch for name in batched}
        sizes.update(((name, axis), size) for name, axes in images.items() for axis, size in zip(axes, image))
        shapes = {name: [sizes.get((name, i), n) for i, n in enumerate(shape)] for name, shape in templates.items()}
        for name, shape in shapes.items():
            if -1 in shape:
                example = ",".join(str(-1 if (name, i) in sizes else abs(n)) for i, n in enumerate(shape))
                raise Error(f"input '{name}' has another free dimension", f"size it: --input-shape {name}:{example}")
        if shapes not in sets:
            sets.append(shapes)
    return sets
