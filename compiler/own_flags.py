"""Spells options as our own commands take them, for the next steps that are printed."""

import os
from collections.abc import Sequence
from dataclasses import fields

from onnx2cann.compiler.command_words import flag
from onnx2cann.compiler.options import Options
from onnx2cann.passes.pictures.preprocessing import PRESETS, Preprocessing


def compile_flags(options: Options) -> list[str]:
    """Leaves out the picture flags, and the keep list, which needs a file."""
    shapes = (f"{name}:{_whole(sizes)}" for name, sizes in (options.input_shapes or {}).items())
    values = {
        "--soc": options.soc,
        "--precision": None if options.precision == Options.precision else options.precision,
        "--input-shape": ";".join(shapes),
        "--out-nodes": ";".join(options.out_nodes),
        "--dynamic-batch-size": _whole(options.dynamic_batch_size),
        "--dynamic-image-size": ";".join(map(_whole, options.dynamic_image_size)),
        "--dynamic-dims": ";".join(map(_whole, options.dynamic_dims)),
        "--resize-strategy": None if options.resize_strategy == Options.resize_strategy else options.resize_strategy,
        "--max-dim": options.max_dim,
    }
    words = [word for name, value in values.items() for word in flag(name, value)]
    words += [word for path in options.probe_paths for word in flag("--board", path)]
    return [*words, *(["--strict"] if options.strict else []), *camera_flags(options)]


def sample_flags(wanted: Preprocessing) -> list[str]:
    """The picture flags, and those that only the commands that read samples take."""
    return [
        *picture_flags(wanted),
        *flag("--window", _joined(wanted.window, ",")),
        *flag("--spacing", _joined(wanted.spacing, ",")),
        *(["--tile"] if wanted.tile else []),
        *flag("--overlap", None if wanted.overlap == Preprocessing.overlap else wanted.overlap),
    ]


def picture_flags(wanted: Preprocessing) -> list[str]:
    """Starts from the preset that is nearest, since some of what a preset says has no flag."""
    bases = {"": Preprocessing(), **PRESETS}

    def distance(name: str) -> tuple[int, int]:
        differing = [f.name for f in fields(wanted) if getattr(wanted, f.name) != getattr(bases[name], f.name)]
        without_a_flag = {"antialias", "pads_at_end"}.intersection(differing)
        lacks_the_crop = wanted.centre_crop > bases[name].centre_crop
        return len(without_a_flag) + lacks_the_crop, len(differing)

    preset = min(bases, key=distance)
    base, flags = bases[preset], ["--preset", preset] if preset else []
    if (wanted.letterbox, wanted.centre_crop) != (base.letterbox, base.centre_crop):
        flags.append("--letterbox" if wanted.letterbox else "--stretch")
    if wanted.bgr != base.bgr:
        flags.append("--bgr" if wanted.bgr else "--rgb")
    if wanted.scale != base.scale:
        flags.append(f"--scale={wanted.scale or 1 / 255:.9g}")
    for name in ("mean", "std"):
        if getattr(wanted, name) != getattr(base, name):
            flags.append(f"--{name}={_joined(getattr(wanted, name), ',')}")
    return flags


def camera_flags(options: Options) -> list[str]:
    flags = {
        "--pixels": options.pixels,
        "--frame": _joined(options.frame, "x"),
        "--frame-stride": _joined(options.frame_stride, "x"),
        "--color-matrix": options.color_matrix,
        "--aipp": options.aipp and os.path.abspath(options.aipp),
    }
    return [word for name, value in flags.items() for word in flag(name, value)]


def _whole(sizes: Sequence[int]) -> str:
    return ",".join(map(str, sizes))


def _joined(numbers: Sequence[float], separator: str) -> str:
    return separator.join(f"{number:.9g}" for number in numbers)
