"""Spells out the sets of input shapes that several batch or image sizes stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product

from onnx2cann.errors import Error, did_you_mean
from onnx2cann.passes.read.interface import DeclaredInput, declared_inputs
from onnx2cann.passes.read.load import ModelFile

Shapes = Mapping[str, Sequence[int]]
MAX_SHAPE_SETS = 100


@dataclass(frozen=True)
class _Template:
    """An input's shape, with -1 for each free length, and the axes that the listed sizes fill."""

    lengths: list[int]
    batch_axis: int | None = None
    image_axes: tuple[int, ...] = ()
    fixed_axes: tuple[int, ...] = ()  # among those

    def filled(self, batch: int, image: Sequence[int]) -> dict[int, int]:
        """Returns the length of each axis that this batch size and image size fill."""
        lengths = dict(zip(self.image_axes, image))
        if self.batch_axis is not None:
            lengths[self.batch_axis] = batch
        return lengths


def shape_sets(
    model: ModelFile,
    given: Shapes,
    batch_sizes: Sequence[int],
    image_sizes: Sequence[Sequence[int]],
    gears: Sequence[Sequence[int]],
) -> list[Shapes]:
    """Returns the input shapes for each pair of a batch size and an image size, or for each of --dynamic-dims' gears.

    The sizes go to the dimensions that are -1 in `given`, as in ATC, or else to those that the model leaves free.
    """
    if not isinstance(given, Mapping):
        raise Error(f"input_shapes={given!r} does not name the inputs", 'write {"images": (1, 3, 640, 640)}')
    if gears and (batch_sizes or image_sizes):
        raise Error("--dynamic-dims does not combine with the other dynamic sizes", "list every length in its gears")
    if gears:
        return _gear_shapes(model, given, gears)
    if not batch_sizes and not image_sizes:
        return [given]
    if any(len(size) != 2 for size in image_sizes) or any(n < 1 for n in chain(batch_sizes, *image_sizes)):
        raise Error("batch sizes must be above 0, and image sizes pairs", 'write 1,2,4 or "416,416;640,640"')
    if (len(batch_sizes) or 1) * (len(image_sizes) or 1) > MAX_SHAPE_SETS:
        raise Error(f"those sizes make over {MAX_SHAPE_SETS} sets of shapes", "ask for fewer")

    templates = _templates(model, given, with_batch=bool(batch_sizes), with_image=bool(image_sizes))
    next_step = "export it with dynamic axes, or mark them -1"
    if batch_sizes and all(template.batch_axis is None for template in templates.values()):
        raise Error(f"no input of {model.label} has a free first dimension", next_step)
    if image_sizes and not any(template.image_axes for template in templates.values()):
        raise Error(f"no input of {model.label} has a free height or width", next_step)

    sets: list[Shapes] = []
    for batch, image in product(batch_sizes or [0], image_sizes or [()]):
        shapes = {name: _shape(name, template, batch, image) for name, template in templates.items()}
        if shapes not in sets:
            sets.append(shapes)
    return sets


def _gear_shapes(model: ModelFile, given: Shapes, gears: Sequence[Sequence[int]]) -> list[Shapes]:
    """Each gear has a length for each -1, in the order of the inputs as they are given."""
    if len(gears) > MAX_SHAPE_SETS:
        raise Error(f"those sizes make over {MAX_SHAPE_SETS} sets of shapes", "ask for fewer")
    marked = given or {name: _own_lengths(x) for name, x in declared_inputs(model).items() if x.shape is not None}
    free = sum(list(shape).count(-1) for shape in marked.values())
    sets: list[Shapes] = []
    for gear in dict.fromkeys(map(tuple, gears)):
        if len(gear) != free or min(gear, default=0) < 1:
            cause = f"--dynamic-dims: {list(gear)} is not one length above 0 for each of the {free} free dimensions"
            raise Error(cause, 'mark them -1, as in --input-shape x:-1,3,-1,-1 --dynamic-dims "1,224,224;2,320,320"')
        lengths = iter(gear)
        sets.append({name: [next(lengths) if n == -1 else n for n in shape] for name, shape in marked.items()})
    return sets


def _own_lengths(declared: DeclaredInput) -> list[int]:
    return [-1 if isinstance(length, str) else length for length in declared.shape or ()]


def _image_axes(lengths: Sequence[int], free_axes: Sequence[int]) -> tuple[int, ...]:
    """Returns the axes of the height and the width, of which one may be fixed."""
    free = tuple(axis for axis in free_axes if axis > 0)
    if len(free) == 1 and len(lengths) == 4:
        axes = (2, 3) if lengths[1] in (1, 3) or free == (3,) else (1, 2)
        return axes if free[0] in axes else ()
    return free if len(free) == 2 else ()


def _templates(model: ModelFile, given: Shapes, *, with_batch: bool, with_image: bool) -> dict[str, _Template]:
    inputs = declared_inputs(model)
    for name in given:
        if name not in inputs:
            raise Error(f"{model.label} has no input '{name}'", did_you_mean(name, inputs))
    templates = {name: _Template(list(shape)) for name, shape in given.items()}
    for name, declared in inputs.items():
        own = _own_lengths(declared)
        lengths = list(given.get(name, own))
        free_axes = [axis for axis, length in enumerate(lengths if -1 in lengths else own) if length == -1]
        batch_axis = 0 if with_batch and 0 in free_axes else None
        image_axes = _image_axes(lengths, free_axes) if with_image else ()
        fixed_axes = tuple(axis for axis in image_axes if axis not in free_axes)
        if batch_axis is not None or image_axes:
            templates[name] = _Template(lengths, batch_axis, image_axes, fixed_axes)
    return templates


def _shape(name: str, template: _Template, batch: int, image: Sequence[int]) -> list[int]:
    filled = template.filled(batch, image)
    for axis in template.fixed_axes:
        if filled[axis] != template.lengths[axis]:
            cause = f"input '{name}' has {template.lengths[axis]} on axis {axis}, which the size {list(image)} changes"
            raise Error(cause, 'repeat the fixed length in each size, as in "32,160;32,320"')
    shape = [filled.get(axis, length) for axis, length in enumerate(template.lengths)]
    if shape[0] == -1 and len(shape) > 1:
        shape[0] = 1
    if -1 in shape:
        example = ",".join(str(-1 if axis in filled else abs(length)) for axis, length in enumerate(shape))
        raise Error(f"input '{name}' has another free dimension", f"size it: --input-shape {name}:{example}")
    return shape
