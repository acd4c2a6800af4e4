"""Spells options as our own commands take them, for the next steps that convert.sh prints."""

import os
from collections.abc import Sequence
from dataclasses import fields

from onnx2cann.compiler.options import Options
from onnx2cann.passes.pictures.preprocessing import PRESETS, Preprocessing


def picture_flags(wanted: Preprocessing) -> list[str]:
    """Starts from the preset that is nearest, since some of what a preset says has no flag."""
    bases = {"": Preprocessing(), **PRESETS}

    def distance(name: str) -> tuple[int, int]:
        differing = [f.name for f in fields(wanted) if getattr(wanted, f.name) != getattr(bases[name], f.name)]
        return len({"antialias", "pads_at_end"}.intersection(differing)) + (
            wanted.centre_crop > bases[name].centre_crop
        ), len(differing)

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
    return [word for flag, value in flags.items() if value for word in (flag, value)]


def _joined(numbers: Sequence[float], separator: str) -> str:
    return separator.join(f"{number:.9g}" for number in numbers)
