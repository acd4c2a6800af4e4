"""The groups of flags that several commands share."""

import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Option

from onnx2cann.compiler.cli import parse
from onnx2cann.compiler.command_words import SETTINGS_FILE, flag
from onnx2cann.errors import Error, printable

if TYPE_CHECKING:
    from onnx2cann.compiler.module import Module
    from onnx2cann.compiler.options import Options
    from onnx2cann.passes.pictures.preprocessing import Preprocessing
    from onnx2cann.passes.read.load import ModelFile


def _flag(name: str, metavar: str, help: str) -> Any:
    """Declares a flag that also answers to ATC's spelling, with underscores."""
    return Option(f"--{name}", f"--{name.replace('-', '_')}", metavar=metavar, help=help)


SETTINGS_FLAGS = {"settings", "no_settings"}
FOR_ANY_PROGRAM = {"board", *SETTINGS_FLAGS}  # the compiling flags that a .cann file takes too
_OPPOSITES = {"letterbox": "--stretch", "bgr": "--rgb"}
_PRECISION_HELP = "origin, hf32, fp16, bf16 or mixed.  [default: origin; fp16 for tune and quantize]"


def warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)


def names_of(group: Any) -> set[str]:
    return {field.name for field in fields(group)}


def flag_words(name: str, value: object) -> list[str]:
    """Spells a field's value as it would be typed."""
    spelt = f"--{name.replace('_', '-')}"
    if value is None or value is False:
        return [_OPPOSITES[name]] if value is False and name in _OPPOSITES else []
    if value is True:
        return [spelt]
    return [word for item in (value if isinstance(value, list) else [value]) for word in flag(spelt, item)]


def _numbers(text: str | None, flag: str) -> tuple[float, ...] | None:
    return None if text is None else parse.numbers(text, flag)


@dataclass(frozen=True)
class PictureFlags:
    """What the model wants done to a picture."""

    preset: Annotated[
        str | None, Option(metavar="NAME", help="Prepare pictures as ultralytics, yolox or imagenet does.")
    ] = None
    letterbox: Annotated[
        bool | None, Option("--letterbox/--stretch", help="Keep a picture's proportions and pad it, or stretch it.")
    ] = None
    scale: Annotated[
        str | None, Option(metavar="NUMBER", help="A pixel becomes (pixel * scale - mean) / std.  [default: 1/255]")
    ] = None
    mean: Annotated[str | None, Option(metavar="NUMBERS", help="One, or one for each channel.  [default: 0]")] = None
    std: Annotated[str | None, Option(metavar="NUMBERS", help="One, or one for each channel.  [default: 1]")] = None
    bgr: Annotated[bool | None, Option("--bgr/--rgb", help="The model's channel order.  [default: rgb]")] = None

    def preprocessing(self) -> "Preprocessing":
        from onnx2cann.passes.pictures.preprocessing import Preprocessing

        scale, *extra = _numbers(self.scale or None, "--scale") or [None]
        if extra:
            raise Error(f"--scale: '{self.scale}' is more than one number", "use --std to scale each channel")
        mean, std = _numbers(self.mean, "--mean"), _numbers(self.std, "--std")
        return Preprocessing.of(self.preset, letterbox=self.letterbox, scale=scale, mean=mean, std=std, bgr=self.bgr)


@dataclass(frozen=True)
class CompileFlags(PictureFlags):
    soc: Annotated[
        str | None, Option("--soc", "--soc_version", metavar="NAME", help="The chip.  [default: Ascend910B4]")
    ] = None
    precision: Annotated[
        str | None,
        Option("--precision", "--precision_mode", "--precision_mode_v2", metavar="MODE", help=_PRECISION_HELP),
    ] = None
    keep_dtype: Annotated[
        Path | None, _flag("keep-dtype", "FILE", "Nodes to leave in float32, or out of INT8, one a line.")
    ] = None
    input_shape: Annotated[
        list[str] | None, _flag("input-shape", "NAME:SIZES", "Sizes for free dimensions, as in images:1,3,640,640.")
    ] = None
    out_nodes: Annotated[
        list[str] | None, _flag("out-nodes", "NAME;NAME", "Cut the model after these nodes or tensors.")
    ] = None
    strict: Annotated[bool, Option("--strict", help="Refuse calls that are unlisted or reported broken.")] = False
    dynamic_batch_size: Annotated[
        str | None, _flag("dynamic-batch-size", "1,2,4", "Compile for each of these batch sizes.")
    ] = None
    dynamic_image_size: Annotated[
        list[str] | None, _flag("dynamic-image-size", "H,W;H,W", "Compile for each of these image sizes.")
    ] = None
    dynamic_dims: Annotated[
        list[str] | None, _flag("dynamic-dims", "N,N;N,N", "Compile for each of these lengths of the -1 dimensions.")
    ] = None
    resize_strategy: Annotated[
        str | None, Option(metavar="NAME", help="Force native, gather, gather-channels-last, matmul or banded.")
    ] = None
    max_dim: Annotated[
        int | None, _flag("max-dim", "N", "The bound of a length that depends on the data, if the model gives none.")
    ] = None
    pixels: Annotated[
        str | None, Option(metavar="FORMAT", help="Take a camera's bytes: rgb, bgr, gray, nv12 or nv21.")
    ] = None
    frame: Annotated[str | None, Option(metavar="WxH", help="The frames' size.  [default: the model's]")] = None
    frame_stride: Annotated[
        str | None, Option(metavar="W[xH]", help="The pixels in a stored row, and the stored rows, with their padding.")
    ] = None
    color_matrix: Annotated[
        str | None, Option(metavar="NAME", help="For YUV: bt601, bt601-full, bt709 or bt709-full.  [default: bt601]")
    ] = None
    aipp: Annotated[
        Path | None,
        Option("--aipp", "--insert_op_conf", metavar="FILE", help="Prepare the bytes as this AIPP file does."),
    ] = None
    board: Annotated[
        list[Path] | None,
        Option(metavar="PROBE.json", help="Avoid the calls that failed in this `runner --probe`; may be repeated."),
    ] = None
    settings: Annotated[Path | None, Option(metavar="FILE", help=f"Flags, as TOML.  [default: {SETTINGS_FILE}]")] = None
    no_settings: Annotated[bool, Option("--no-settings", help="Read no settings file.")] = False

    reads_pictures: ClassVar[bool] = False

    def options(self, model: "ModelFile") -> "Options":
        from onnx2cann.compiler.keep_list import read_keep_list
        from onnx2cann.compiler.options import Options
        from onnx2cann.passes.read.interface import declared_inputs

        return Options(
            preprocessing=self.preprocessing(),
            pixels=self.pixels,
            frame=parse.sizes(self.frame or "", "--frame"),
            frame_stride=parse.sizes(self.frame_stride or "", "--frame-stride"),
            color_matrix=self.color_matrix,
            aipp=self.aipp,
            board=self.board,
            soc=self.soc or Options.soc,
            precision=self.precision or Options.precision,
            input_shapes=parse.input_shapes(self.input_shape or [], list(declared_inputs(model))),
            out_nodes=parse.entries(self.out_nodes or []),
            strict=self.strict,
            max_dim=self.max_dim,
            resize_strategy=self.resize_strategy or Options.resize_strategy,
            keep_dtype=read_keep_list(self.keep_dtype or ()),
            dynamic_batch_size=parse.sizes(self.dynamic_batch_size or "", "--dynamic-batch-size"),
            dynamic_dims=[parse.sizes(gear, "--dynamic-dims") for gear in parse.entries(self.dynamic_dims or [])],
            dynamic_image_size=[
                parse.sizes(size, "--dynamic-image-size") for size in parse.entries(self.dynamic_image_size or [])
            ],
        )

    def compile(self, model: "ModelFile") -> "Module":
        from onnx2cann.compiler.options import IDLE_PREPROCESSING
        from onnx2cann.compiler.pipeline import build

        options = self.options(model)
        if options.has_idle_preprocessing and not self.reads_pictures:
            warn(f"{IDLE_PREPROCESSING}, so they have no effect here")
        module = build(model, options)
        for warning in module.warnings:
            warn(warning)
        return module

    def open(self, path: Path) -> "Module":
        """Reads a .cann file, or compiles an ONNX one."""
        from onnx2cann.compiler.probe_file import on_board
        from onnx2cann.compiler.store.read import is_program_file, read_module
        from onnx2cann.passes.read.load import load_model

        if not is_program_file(path):
            return self.compile(load_model(path))
        names = [field.name for field in fields(CompileFlags)]
        if self.reads_pictures:
            names = names[len(fields(PictureFlags)) :]
        changed = [name for name in names if getattr(self, name) not in (getattr(CompileFlags, name), [], ())]
        given = [flag_words(name, getattr(self, name))[0] for name in changed if name not in FOR_ANY_PROGRAM]
        if given:
            raise Error(f"{path} is compiled already, so {given[0]} cannot change it", "pass the ONNX file instead")
        module = read_module(path)
        module = replace(module, chip=on_board(module.chip, self.board or ()))
        for doubt in module.doubts:
            if doubt.standing.is_broken:
                warn(f"{doubt}; {path} is compiled already, so only its ONNX file can be compiled around that")
        return module


@dataclass(frozen=True)
class SampleFlags(CompileFlags):
    """For the commands that read pictures and volumes."""

    window: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Clip raw intensities to this range, and scale it to 0..1.")
    ] = None
    spacing: Annotated[str | None, Option(metavar="X,Y,Z", help="Resample a volume to voxels of this size.")] = None
    tile: Annotated[bool, Option("--tile", help="Slide the input over a picture, as over a volume.")] = False
    overlap: Annotated[float | None, Option(metavar="SHARE", help="Of the sliding windows.  [default: 0.25]")] = None

    reads_pictures: ClassVar[bool] = True

    def preprocessing_for(self, module: "Module") -> "Preprocessing":
        """Without any picture flag, a program that takes bytes says for itself what the model wants."""
        from onnx2cann.passes.pictures.pixel_input import described

        values = [getattr(self, field.name) for field in fields(PictureFlags)] + [self.window, self.spacing]
        is_given = self.tile or self.overlap is not None or any(value is not None for value in values)
        return described(self.preprocessing() if is_given else None, module.pixel_inputs)

    def preprocessing(self) -> "Preprocessing":
        return replace(
            super().preprocessing(),
            window=_numbers(self.window, "--window") or (),
            spacing=_numbers(self.spacing, "--spacing") or (),
            tile=self.tile,
            **({} if self.overlap is None else {"overlap": self.overlap}),  # type: ignore[arg-type]
        )


@dataclass(frozen=True)
class JudgingFlags:
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="[NAME=]PATH", help="A picture, volume or array, or a folder.  [default: random]"),
    ] = None
    labels: Annotated[
        Path | None, Option(metavar="PATH", help="A data.yaml, COCO JSON, or a folder of YOLO text, masks or classes.")
    ] = None
    max_drop: Annotated[
        float | None, Option(metavar="D", help="Let the labels decide: fail if mAP, mIoU, Dice or top-1 drops more.")
    ] = None
    reference: Annotated[
        Path | None, Option(metavar="OTHER.onnx", help="The model for onnxruntime to run.  [default: MODEL]")
    ] = None
    task: Annotated[
        str, Option("--task", metavar="TASK", help="Such as detection, segmentation or text; generic for raw values.")
    ] = "auto"
    decoder: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="Your function from the outputs to boxes, masks or text.")
    ] = None
    conf: Annotated[float, Option(metavar="C", help="The score above which a box counts.")] = 0.25
    iou: Annotated[float, Option(metavar="T", help="The overlap above which NMS drops a box.")] = 0.45
    min_dice: Annotated[float | None, Option(metavar="D", help="The Dice that each class needs.")] = None
    tolerance: Annotated[
        float | None, Option(help="Also hold every output channel within this share of its range.")
    ] = None
    jobs: Annotated[int, Option(min=1, max=256, help="Processes to spread the samples over.")] = 1
