"""Shows and saves the arrays of a run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from onnx2cann.compiler.cli.flags import warn
from onnx2cann.compiler.cli.tables import print_table
from onnx2cann.compiler.data.arrays import SlabWriter
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.data.volumes import Volume, write_volume
from onnx2cann.compiler.emit.runner_files import for_the_runner
from onnx2cann.compiler.files import file_stem, writing
from onnx2cann.compiler.tasks.clues import Arrays, Clues
from onnx2cann.compiler.tasks.masks.layouts import recognise_masks
from onnx2cann.compiler.tasks.masks.slabs import MaskSlabs
from onnx2cann.lowering.ir.dtypes import BF16, widened
from onnx2cann.lowering.ir.tensor import Array, TensorType

Row = list[object]


def output_stems(names: Sequence[str]) -> list[str]:
    stems = [file_stem(name) for name in names]
    if len({stem.lower() for stem in stems}) < len(stems):
        return [f"{index}_{stem}" for index, stem in enumerate(stems)]
    return stems


def show_outputs(rows: Iterable[Row]) -> None:
    print_table(["output", "type", "min", "max", "file"], rows)


def run_and_save(run: Callable[[Arrays], Arrays], sample: Sample, paths: Mapping[str, Path]) -> list[Row]:
    """Returns a row for each output. The masks of a volume are also saved as NIfTI, on the volume's own grid."""
    feeds, windows = sample.window().feeds, sample.windows
    first = {name: _for_numpy(y) for name, y in run(sample.window().program_feeds).items()}
    shapes, sweep = {name: y.shape for name, y in first.items()}, 0
    slabs: Iterable[Arrays] = [first]
    axes = dict.fromkeys(first, 0)
    if windows and all(map(windows.blended_shape, shapes.values())):
        slabs = windows.blend(lambda corner: {n: _for_numpy(y) for n, y in run(sample.window(corner).feeds).items()})
        axes, sweep = {name: windows.sweep_axis(shape) for name, shape in shapes.items()}, windows.sweep
        shapes = {name: windows.blended_shape(shape) or () for name, shape in shapes.items()}
    elif windows:
        warn(f"only the central {windows.coverage:.1%} of {sample.name} runs, since the outputs are no maps to blend")

    clues = Clues(feeds, {name: widened(y) for name, y in first.items()})
    found = {name: recognise_masks(name, clues, multi_label=None) for name in paths if sample.affine is not None}
    masks = {name: (decoder, MaskSlabs(sweep)) for name, decoder in found.items() if decoder}
    extremes: dict[str, list[float]] = {name: [] for name in first}
    with ExitStack() as stack:
        files = {name: stack.enter_context(writing(path)) for name, path in paths.items()}
        writers = {name: SlabWriter(file, shapes[name], first[name].dtype, axes[name]) for name, file in files.items()}
        for slab in slabs:
            for name, y in slab.items():
                extremes[name] += [float(y.min()), float(y.max())] if y.size else []
                if name in writers:
                    writers[name].write(y)
                if name in masks:
                    decoder, parts = masks[name]
                    parts.add(decoder.decode(slab, feeds)[0])

    rows: list[Row] = []
    for name, values in extremes.items():
        where = str(paths.get(name, "not saved (use -o DIR)"))
        if name in masks:
            where += f", {_save_masks(paths[name].with_suffix('.nii.gz'), masks[name][1], sample)}"
        bounds = [f"{np.min(values):.6g}", f"{np.max(values):.6g}"] if values else ["", ""]
        rows.append([name, TensorType(first[name].dtype, shapes[name]), *bounds, where])
    return rows


def _save_masks(path: Path, slabs: MaskSlabs, sample: Sample) -> Path:
    assert sample.placement is not None and sample.affine is not None
    layers = [sample.placement.labels_in_source(layer.labels) for layer in slabs.joined()]
    write_volume(path, Volume(np.stack(layers, -1) if layers[1:] else layers[0], sample.affine))
    return path


def _for_numpy(array: Array) -> Array:
    return widened(array) if array.dtype == BF16 else array  # .npy has no bfloat16


def save_inputs_to(folder: Path, sample: Sample) -> None:
    """Saves the inputs under the sample's own name, by which `compare --against` finds the board's outputs."""
    corners = dict.fromkeys([*sample.windows.corners, sample.windows.central]) if sample.windows else [None]
    for window in map(sample.window, corners):
        for index, array in enumerate(window.program_feeds.values()):
            name = f"{window.stem}.npy" if index == 0 else f"{window.stem}.{index}.npy"
            with writing(folder / name) as file:
                np.save(file, for_the_runner(array))
