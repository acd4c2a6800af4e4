"""What a release has offered must keep working. To record additions: python -m tests.test_public_surface"""

import enum
import inspect
from dataclasses import fields
from pathlib import Path

import numpy as np
import typer

import onnx2cann
from onnx2cann.compiler.atc.export import Export
from onnx2cann.compiler.cli import commands
from onnx2cann.compiler.compare.report import Report
from onnx2cann.compiler.compare.tune.search import Tuning
from onnx2cann.compiler.quantise.api import Quantization
from tests.fuzz import control_model
from tests.support import assert_close, oracle, random_feeds

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
FORMAT_1 = Path(__file__).with_name("format_1.cann")  # control_model() with max_dim=64; never to be written again


def parameters(name, function):
    """A line for each, so that a later keyword adds a line and changes none."""
    yield name
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        default = "" if p.default is p.empty else f" = {p.default!r}"
        yield f"{name} {place if p.kind is p.POSITIONAL_OR_KEYWORD else p.kind.name.lower()} {p.name}{default}"


def surface():
    for module in (onnx2cann, onnx2cann.backend, onnx2cann.plugin):
        for name in module.__all__:
            item = getattr(module, name)
            yield from parameters(f"{module.__name__}.{name}", item) if inspect.isroutine(item) else [name]
    methods = {
        onnx2cann.Program: "run describe save",
        Report: "to_dict save_html save_csv",
        onnx2cann.plugin.Builder: "lower lower_outputs constant cast reshape first",
    }
    for owner, names in methods.items():
        for name in names.split():
            yield from parameters(f"{owner.__name__}.{name}", getattr(owner, name))
    yield from (
        f"{result.__name__}.{field.name}" for result in (Export, Quantization, Tuning) for field in fields(result)
    )
    yield from (f"Report.{name}" for name in ("passed", "status") if hasattr(Report, name))
    for name, command in typer.main.get_command(commands.app).commands.items():
        for p in command.params:
            yield from (f"onnx2cann {name} {flag}" for flag in (*p.opts, *getattr(p, "secondary_opts", ())))
    for choices in (item for item in vars(commands).values() if isinstance(item, enum.EnumType)):
        yield from (f"onnx2cann {choices.__name__} {choice}" for choice in choices)
    described = onnx2cann.compile(control_model()).describe()
    yield from (f"describe() {key}" for key in (*described, *(f"calls {key}" for key in described["calls"][0])))
    yield from (f"describe() estimate {key}" for key in described["estimate"])
    yield from (f"to_dict() {key}" for key in onnx2cann.compare(control_model()).to_dict())


def test_the_api_and_the_flags_are_as_recorded():
    recorded, present = set(SNAPSHOT.read_text().splitlines()), set(surface())
    assert not recorded - present, "programs that use these would break"
    assert not present - recorded, __doc__


def test_a_file_of_format_1_opens_and_runs():
    program, model = onnx2cann.load(FORMAT_1), control_model()
    for feeds in (random_feeds(model), {"x": np.zeros((4, 3), np.float32)}):
        got = program.run(feeds)
        for name, want in oracle(model, feeds).items():
            assert_close(got[name], want)


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted({*surface(), *SNAPSHOT.read_text().splitlines()})))
