"""The shell script that converts the model, and says how to judge the result."""

import re
import shlex
from collections.abc import Sequence

from onnx2cann.compiler.module import InputTypes
from onnx2cann.errors import Error, UnsupportedError, printable
from onnx2cann.lowering.target.chips import SINCE_A2, Chip
from onnx2cann.passes.pictures.axes import spatial_axes

_AIS_BENCH = "python3 -m ais_bench --model model.om --input {inputs} --output results --outfmt NPY"


def precision_flag(mode: str, chip: Chip) -> str:
    """`mixed` is ATC's float16 with a list of what we keep, since its own mixed mode keeps other nodes."""
    if mode in ("fp16", "mixed"):
        return "--precision_mode=force_fp16"
    if mode != "origin":
        raise UnsupportedError(f"ATC has no mode that computes as our {mode} does", "choose origin, fp16 or mixed")
    # Where the cube lacks float32, keeping the original types would send its work to the AI CPU, or fail.
    return f"--precision_mode={'must_keep_origin_dtype' if chip.family in SINCE_A2 else 'force_fp32'}"


def shape_flags(input_types: InputTypes) -> list[str]:
    shapes = {name: [types[name].static_shape for types in input_types] for name in input_types[0]}
    free = [(name, axis) for name, own in shapes.items() for axis, n in enumerate(zip(*own)) if len(set(n)) > 1]
    if len(names := {name for name, _ in free}) == 1 and len(shape := shapes[name := min(names)][0]) == 4:
        image = [(name, axis) for axis in spatial_axes(shape)]
        free = image if set(free) <= set(image) else free  # ATC's image gears give both sides, even if one is fixed
    if unspeakable := [name for name in shapes if ";" in name or not name.isprintable() or name != name.strip()]:
        if free:
            raise Error(f"ATC's --input_shape cannot name the input '{unspeakable[0]}'", "rename it in the export")
        return []  # the file has the shapes too
    marked = (
        f"{name}:{','.join('-1' if (name, axis) in free else str(n) for axis, n in enumerate(own[0]))}"
        for name, own in shapes.items()
    )
    flags = [f"--input_shape={';'.join(marked)}"] if shapes else []
    if not free:
        return flags
    gears = list(zip(*([shape[axis] for shape in shapes[name]] for name, axis in free)))
    if all(axis == 0 for _, axis in free) and all(len(set(gear)) == 1 for gear in gears):
        return [*flags, f"--dynamic_batch_size={','.join(str(gear[0]) for gear in gears)}"]
    listed = ";".join(",".join(map(str, gear)) for gear in gears)
    name = free[0][0]
    # ATC refuses --input_format=NHWC for an ONNX model (ge/api/atc/main_impl.cc).
    if len(shapes[name][0]) == 4 and spatial_axes(shapes[name][0]) == (2, 3) and free == [(name, 2), (name, 3)]:
        return [*flags, "--input_format=NCHW", f"--dynamic_image_size={listed}"]
    return [*flags, "--input_format=ND", f"--dynamic_dims={listed}"]


def convert_script(
    chip: Chip, flags: Sequence[str], own_arguments: Sequence[str], picture_flags: Sequence[str], input_count: int
) -> str:
    """`own_arguments` are the model and the flags that give its shapes and outputs."""
    atc = ["--model=model.onnx", "--framework=5", "--output=model", f"--soc_version={chip.name}", *flags]
    data = [*own_arguments, "--input", "photos", *picture_flags]
    next_steps = [
        "To judge model.om, save its inputs, run it on the board, and compare its outputs:",
        shlex.join(["onnx2cann", "run", *data, "--save-inputs", "inputs"]),
        shlex.join([*_AIS_BENCH.format(inputs=_saved_inputs(input_count)).split(), *_first_gear(flags)]),
        shlex.join(["onnx2cann", "compare", *data, "--against", "results"]),
    ]
    lines = [
        "#!/bin/sh",
        "# Written by onnx2cann. Source the toolkit's set_env.sh first. Further arguments go to atc.",
        "set -eu",
        'cd "$(dirname "$0")"',
        "",
        _continued(["atc", *map(_quoted_flag, atc), '"$@"']),
        "",
        _continued(["printf '%s\\n'", *(shlex.quote(printable(step)) for step in next_steps)]),
    ]
    return "\n".join(lines) + "\n"


def _saved_inputs(count: int) -> str:
    """One folder can feed only one input, so several are named as the files of one sample."""
    return (
        "inputs" if count < 2 else ",".join(["inputs/SAMPLE.npy", *(f"inputs/SAMPLE.{n}.npy" for n in range(1, count))])
    )


def _first_gear(flags: Sequence[str]) -> list[str]:
    """Returns ais_bench's flag for the shape in which `run` saves pictures."""
    values = dict(flag.split("=", 1) for flag in flags)
    if batches := values.get("--dynamic_batch_size"):
        return ["--dymBatch", batches.split(",")[0]]
    if sizes := values.get("--dynamic_image_size"):
        return ["--dymHW", sizes.split(";")[0]]
    if gears := values.get("--dynamic_dims"):
        lengths = iter(gears.split(";")[0].split(","))
        return ["--dymDims", re.sub(r"(?<=[:,])-1(?=[,;]|$)", lambda _: next(lengths), values["--input_shape"])]
    return []


def _quoted_flag(flag: str) -> str:
    name, _, value = flag.partition("=")
    return f"{name}={shlex.quote(value)}"


def _continued(words: Sequence[str]) -> str:
    return " \\\n    ".join(words)
