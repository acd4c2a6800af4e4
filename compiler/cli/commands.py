"""The commands. Results go to standard output; progress, warnings and errors to standard error."""

import json
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import onnx2cann
from onnx2cann.compiler.cli.flags import CompileFlags, JudgingFlags, SampleFlags, warn
from onnx2cann.compiler.cli.help import EXAMPLES, GroupedHelp
from onnx2cann.compiler.cli.next_step import show_next, your_photos
from onnx2cann.compiler.cli.wiring import wired
from onnx2cann.errors import Error, printable

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Model = Annotated[Path, Argument(metavar="MODEL", help="An ONNX file.")]
ModelOrProgram = Annotated[Path, Argument(metavar="MODEL|FILE.cann", help="An ONNX file, or a compiled program.")]
Inputs = Annotated[
    list[str] | None, Option("--input", metavar="[NAME=]PATH", help="A picture, volume or array, or a folder.")
]
DemoModel = StrEnum("DemoModel", ["yolo", "unet", "segnet"])
Level = StrEnum("Level", ["aclnn", "l0"])
Format = StrEnum("Format", ["text", "json", "dot", "svg", "html", "onnx"])
Summary = StrEnum("Summary", ["text", "json"])
Target = StrEnum("Target", ["aclnn", "atc"])
Layers = StrEnum("Layers", ["auto", "always", "never"])
Device = StrEnum("Device", ["sim", "host", "npu"])


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Registers a command. --help lists them in the order in which people need them, which is that of the examples."""
    registered = app.command(cls=GroupedHelp)(wired(function))
    app.registered_commands.sort(key=lambda info: list(EXAMPLES).index(getattr(info.callback, "__name__", "")))
    return registered


def _print_version(wanted: bool) -> None:
    if wanted:
        from onnx2cann.compiler.run.native.library import chosen_kernels

        kernels = chosen_kernels()
        print(f"onnx2cann {onnx2cann.__version__} ({kernels.name if kernels else 'numpy'} kernels)")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Compile ONNX models to Huawei CANN aclnn calls, and check them on a laptop.

    The usual way is check, compare, and then export or emit. Flags that you would retype can go into onnx2cann.toml.

    Exit status: 0 done; 1 the answer is no; 2 bad usage or unreadable input; 3 a fault in onnx2cann.
    """


@command
def demo(flags: CompileFlags, name: Annotated[DemoModel, Argument()] = DemoModel.yolo) -> None:
    """Build a small model, compile it and compare it."""
    from onnx2cann.compiler.cli.demo import run_demo

    passed = run_demo(name, flags)
    show_next("check", "YOUR_MODEL.onnx", "--soc", "all")
    raise typer.Exit(0 if passed else 1)


@command
def check(
    model: Model,
    flags: CompileFlags,
    format: Summary = Summary.text,
    target: Annotated[Target, Option("--for", help="Our aclnn calls, or the vendor's converter.")] = Target.aclnn,
) -> None:
    """Say whether a model compiles; --soc all tries every family."""
    from onnx2cann.compiler.atc.examine import examine
    from onnx2cann.compiler.check import check
    from onnx2cann.compiler.cli.atc import atc_summary, show_examination
    from onnx2cann.compiler.cli.support import show_support
    from onnx2cann.passes.read.load import load_model

    file = load_model(model)
    options = flags.options(file)
    if target is Target.atc:
        answer = examine(file, options)
        if format is Summary.json:
            print(json.dumps(answer, indent=1))
        else:
            show_examination(answer)
            if answer["exports"]:
                show_next("export", model, "-o", "atc", flags=_for_one_chip(flags))
        raise typer.Exit(0 if answer["exact"] else 1)
    rows = check(file, options)
    if format is Summary.json:
        print(json.dumps(rows, indent=1))
    else:
        show_support(rows)
        print(f"\n{atc_summary(examine(file, options))} (see `check --for atc`)")
        if compiling := [row for row in rows if row["compiles"]]:
            soc = min(compiling, key=lambda row: len(row["doubts"]))["soc"] if rows[1:] else flags.soc
            in_half = replace(flags, soc=soc, precision=flags.precision or "fp16")
            show_next("compare", model, *your_photos(flags), flags=in_half)
    raise typer.Exit(0 if all(row["compiles"] for row in rows) else 1)


@command
def compile(
    model: Model,
    flags: CompileFlags,
    output: Annotated[Path | None, Option("--output", "-o", help="[default: the model's name, with .cann]")] = None,
) -> None:
    """Compile a model to a .cann file."""
    from onnx2cann.compiler.store.write import write_module
    from onnx2cann.compiler.view.text import frame_lines, headline
    from onnx2cann.passes.read.load import load_model

    module = flags.compile(load_model(model))
    output = _safe_output(model, output or Path(f"{model.stem}.cann"))
    write_module(module, output)
    if output.suffix.lower() == ".om":
        warn(f"{output} is a .cann file, which no Ascend runtime loads; only ATC writes a .om, as `export` prepares")
    print(f"{printable(str(output))}: {headline(module)}", *frame_lines(module.variants[0].pixels), sep="\n")
    show_next("emit", output, "-o", "deploy")


@command
def inspect(
    model: ModelOrProgram,
    flags: CompileFlags,
    level: Annotated[Level, Option(help="The calls, or the L0 steps behind each.")] = Level.aclnn,
    format: Annotated[Format | None, Option(help="[default: by the output's suffix, or text]")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="[default: standard output]")] = None,
    node: Annotated[str, Option(metavar="TEXT", help="List only the nodes whose name holds this.")] = "",
    passes: Annotated[bool, Option("--passes", help="Show what each pass changed.")] = False,
    after: Annotated[str, Option(metavar="PASS", help="Show the graph after this pass, as text or as ONNX.")] = "",
    errors: Annotated[Path | None, Option(metavar="FILE", help="Colour the page by a `compare --json`.")] = None,
) -> None:
    """Show the lowered graph and its estimated cost."""
    from onnx2cann.compiler.files import writing
    from onnx2cann.compiler.view.formats import render_view
    from onnx2cann.compiler.view.passes import changes_by_pass, onnx_after, text_after
    from onnx2cann.passes.read.load import load_model

    kind = format or _format_by_suffix(output)
    shows_passes = passes or bool(after)
    has_text_option = bool(node) or passes or (bool(after) and kind is not Format.onnx)
    if (has_text_option and kind is not Format.text) or (errors and kind is not Format.html):
        raise Error(
            f"an option does not apply to {kind}",
            "--errors is for html, --node and --passes for text, and --after for text or onnx",
        )
    if shows_passes and (node or level is Level.l0):
        raise Error("--passes and --after show whole graphs", "leave out --node and --level")
    if output and not format and output.suffix.lower() in (".png", ".jpg", ".pdf"):
        raise Error(f"there is no format for {output.name}", "write an .svg or an .html file")
    if kind is Format.onnx and (output is None or level is Level.l0):
        raise Error("the onnx format is binary, and holds no L0 steps", "give -o FILE, and no --level")
    if after:
        file = load_model(model)
        render = onnx_after if kind is Format.onnx else text_after
        content = render(file, flags.options(file), after)
    elif passes:
        file = load_model(model)
        content = changes_by_pass(file, flags.options(file))
    else:
        content = render_view(flags.open(model), model.name, kind, level, node, errors)
    if output:
        with writing(_safe_output(model, output)) as target:
            target.write(content)
        if output.is_file():  # and not standard output under another name
            print(printable(f"{output}: {'open it in a browser' if kind in (Format.html, Format.svg) else kind}"))
            show_next("compare", model, *_reference_for(model), *your_photos(flags), flags=flags)
    else:
        print(content.decode(), end="")


@command
def diff(
    first: Annotated[Path, Argument(metavar="A.cann", help="A compiled program.")],
    second: Annotated[Path, Argument(metavar="B.cann", help="The same model, compiled with other flags.")],
) -> None:
    """Show what differs between two programs, by ONNX node."""
    from onnx2cann.compiler.view.diff import diff_text

    print(diff_text(first, second))
    show_next("inspect", second, "-o", "graph.html")


@command
def run(
    model: ModelOrProgram,
    flags: SampleFlags,
    inputs: Inputs = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A folder for the outputs, as .npy files.")] = None,
    save_inputs: Annotated[Path | None, Option(metavar="DIR", help="Save the inputs as .npy, for a board.")] = None,
    device: Annotated[
        Device, Option(help="The simulator, the emitted C++ on this machine, or that C++ on a board.")
    ] = Device.sim,
) -> None:
    """Run a model's aclnn calls."""
    from onnx2cann.compiler.cli.running import run_files

    module = flags.open(model)
    run_files(module, inputs or [], flags.preprocessing_for(module), device, output, save_inputs)
    samples = [word for path in inputs or [] for word in ("--input", path)]
    against = ["--against", "BOARD_OUTPUTS"] if save_inputs else []
    show_next("compare", model, *_reference_for(model), *samples, *against, flags=flags, group=SampleFlags)


@command
def compare(
    model: ModelOrProgram,
    flags: SampleFlags,
    judging: JudgingFlags,
    against: Annotated[Path | None, Option(metavar="DIR", help="Judge a board's outputs or dump instead.")] = None,
    require_conclusive: Annotated[
        bool, Option("--require-conclusive", help="Exit with 1 if the verdict is inconclusive.")
    ] = False,
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Write the result as JSON.")] = None,
    csv_file: Annotated[Path | None, Option("--csv", metavar="FILE", help="Write the layers as CSV.")] = None,
    save_boxes: Annotated[Path | None, Option(metavar="FILE", help="Write the boxes as COCO results.")] = None,
    page: Annotated[Path | None, Option("--report", metavar="FILE.html", help="Write an offline page.")] = None,
    layers: Annotated[
        Layers, Option(help="Compare layer by layer; auto spares a very large model that passes.")
    ] = Layers.auto,
) -> None:
    """Judge the compiled model against onnxruntime."""
    from onnx2cann.compiler.cli.comparing import compare_files, make_runner
    from onnx2cann.compiler.cli.verdict import show_next_step, show_progress, show_report
    from onnx2cann.compiler.compare.report import Report, write_coco_results
    from onnx2cann.compiler.files import write_text

    for output in filter(None, (json_file, csv_file, save_boxes, page)):
        _safe_output(model, output)
    comparison = compare_files(make_runner(model, flags, judging, against, bool(save_boxes)), judging)
    has_files = bool(json_file or csv_file or page)
    report = Report(
        comparison,
        require_conclusive=require_conclusive,
        with_msprobe=has_files,
        layers=Layers.always if csv_file and layers is Layers.auto else layers,
        progress=partial(show_progress, counted="layers"),
    )
    if json_file:
        write_text(json_file, json.dumps(report.to_dict(), indent=1))
    if save_boxes:
        write_coco_results(comparison, save_boxes)
    if csv_file:
        report.save_csv(csv_file)
    if page:
        report.save_html(page)
    show_report(report.to_dict())
    show_next_step(report.to_dict())
    raise typer.Exit(0 if report.passed else 1)


@command
def tune(
    model: Model,
    flags: SampleFlags,
    judging: JudgingFlags,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The keep list.")] = Path("keep_dtype.txt"),
    time_limit: Annotated[float, Option(min=0, metavar="SECONDS", help="Then write the best list so far.")] = 150,
) -> None:
    """Find the layers to keep in float32.

    They are those with which fp16, or --precision, passes.
    """
    from onnx2cann.compiler.cli.comparing import make_runner, run_tuning

    flags = replace(flags, precision=flags.precision or "fp16")
    passed = run_tuning(make_runner(model, flags, judging), judging, time_limit, _safe_output(model, output))
    if passed:
        show_next("export", model, "-o", "atc", flags=replace(flags, keep_dtype=output))
    raise typer.Exit(0 if passed else 1)


@command
def quantize(
    model: Model,
    flags: SampleFlags,
    judging: JudgingFlags,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The QDQ model.")] = Path("int8.onnx"),
) -> None:
    """Quantise a model to INT8, and judge it.

    It is calibrated on your photos, and its other layers are judged in fp16.
    """
    from onnx2cann.compiler.cli.comparing import make_runner
    from onnx2cann.compiler.cli.quantising import run_quantising
    from onnx2cann.passes.read.load import load_model

    load_model(model)  # which says so if it is a .cann file
    runner = make_runner(model, replace(flags, precision=flags.precision or "fp16"), judging)
    raise typer.Exit(0 if run_quantising(runner, judging, output) else 1)


@command
def emit(
    model: ModelOrProgram,
    flags: CompileFlags,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The project's folder.")],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="Call the functions NAME_run and so on, and the library libNAME.so.")
    ] = "o2c",
) -> None:
    """Write a CMake project that runs the model with CANN."""
    from onnx2cann.compiler.deploy.project import metadata_of, write_project
    from onnx2cann.compiler.emit.naming import Naming
    from onnx2cann.compiler.view.text import frame_lines, headline

    naming = Naming(name)
    module = flags.open(model)
    names, notes = write_project(module, output, naming, metadata_of(model, is_cut=bool(flags.out_nodes)))
    print(headline(module), *frame_lines(module.variants[0].pixels), *notes, sep="\n")
    print(f"{printable(str(output))}: {', '.join(names)}")
    print("\nNext, on the board, in that folder: cmake -S . -B build && cmake --build build && build/runner --help")


@command
def export(
    model: Model,
    flags: CompileFlags,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for ATC's files.")],
) -> None:
    """Write an ONNX file and a command for ATC.

    The file holds only forms that ATC reads exactly.
    """
    from onnx2cann.compiler.atc.export import export_model
    from onnx2cann.compiler.cli.atc import show_export
    from onnx2cann.passes.read.load import load_model

    file = load_model(model)
    show_export(export_model(file, flags.options(file), output), output)


def _for_one_chip(flags: CompileFlags) -> CompileFlags:
    return replace(flags, soc=None) if (flags.soc or "").lower() == "all" else flags


def _reference_for(model: Path) -> list[str]:
    from onnx2cann.compiler.store.read import is_program_file

    return ["--reference", "MODEL.onnx"] if is_program_file(model) else []


def _format_by_suffix(output: Path | None) -> Format:
    suffix = output.suffix.removeprefix(".").lower() if output else ""
    return Format.__members__.get(suffix, Format.text)


def _safe_output(model: Path, output: Path) -> Path:
    """Returns `output` if it can be written, and is neither the model nor a file of its weights."""
    from onnx2cann.compiler.files import require_writable
    from onnx2cann.compiler.store.read import is_program_file
    from onnx2cann.passes.read.load import load_model

    require_writable(output)
    if not output.exists():
        return output
    sources = {model} if is_program_file(model) else load_model(model).files
    if any(source.exists() and output.samefile(source) for source in sources):
        raise Error(f"writing {output} would destroy the model", "choose another path")
    return output
