"""What makes the commands one tool: their help, the settings file, the next steps, and the notebook's view."""

import json
import pickle
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

import onnx2cann
from onnx2cann.compiler.cli import commands
from onnx2cann.compiler.cli.help import EXAMPLES
from onnx2cann.models import unet
from tests.support import parse_model
from tests.test_manual import users_folder  # noqa: F401

COMMANDS = typer.main.get_command(commands.app).commands


@pytest.fixture
def folder(users_folder):  # noqa: F811
    return users_folder


def described(folder, *arguments):
    result = folder("inspect", "unet.onnx", "--format", "json", *arguments)
    assert result.status == 0, result.err
    return json.loads(result.out)


def next_command(result):
    last = result.out.splitlines()[-1]
    return shlex.split(last.partition("onnx2cann ")[2].replace("YOUR_PHOTOS", "photos"))


def test_each_command_has_grouped_help_and_an_example_that_works(folder):
    assert list(COMMANDS) == list(EXAMPLES) and len(COMMANDS) == 11
    assert folder("compile", "yolo.onnx", "-o", "other.cann").status == 0
    for name, example in EXAMPLES.items():
        text = folder(name, "--help").out
        assert text.rstrip().endswith(f"onnx2cann {example}") and "--soc_version" not in text
        assert name == "diff" or "Chip and precision:" in text
        assert folder(*shlex.split(example)).status == 0


def test_a_flag_has_one_meaning():
    helps = {}
    for command in COMMANDS.values():
        for parameter in command.params:
            helps.setdefault(parameter.opts[0], set()).add((getattr(parameter, "is_flag", False), parameter.multiple))
    assert {flag for flag, kinds in helps.items() if len(kinds) > 1} <= {"--format"}


@pytest.mark.parametrize(
    "line",
    [
        "check unet.onnx --soc all --mean=-0.5 --stretch",
        "check unet.onnx --for atc --soc Ascend310B4",
        "compile unet.onnx -o ./-a.cann",
        "inspect unet.onnx -o 'a graph.html' --precision mixed",
        "run unet.onnx --input photos/a.png --letterbox",
        "tune unet.onnx --input photos",
    ],
)
def test_the_next_step_is_a_command_that_works(folder, line):
    assert folder(*next_command(folder(*shlex.split(line)))).status == 0


def test_settings_stand_for_flags_and_typed_flags_win(folder):
    Path("onnx2cann.toml").write_text(
        'soc = "Ascend310P3"\nprecision = "fp16"\nmean = [0.5, 0.4, 0.3]\ninput = "photos"\nconf = 0.3'
    )
    assert (described(folder)["soc"], described(folder)["precision"]) == ("Ascend310P3", "fp16")
    assert described(folder, "--soc_version=Ascend310B4")["soc"] == "Ascend310B4"
    assert described(folder, "--no-settings")["precision"] == "origin"
    assert (
        folder("compile", "unet.onnx").err.splitlines()[0] == "from onnx2cann.toml: --soc Ascend310P3 --precision fp16"
    )
    emitted = folder("emit", "unet.cann", "-o", "deploy")
    assert emitted.status == 0 and "keeps its own in place of onnx2cann.toml's precision, soc" in emitted.err
    assert folder("compare", "unet.onnx", "--json", "r.json").status == 0
    report = json.loads(Path("r.json").read_text())
    assert (report["options"]["mean"], report["options"]["conf"], len(report["samples"])) == ([0.5, 0.4, 0.3], 0.3, 2)


@pytest.mark.parametrize("flags", ["--no-settings", "--precision origin --pixels rgb", "--settings other.toml"])
@pytest.mark.parametrize("command", ["compare unet.onnx --input photos", "check unet.onnx --for atc"])
def test_the_next_step_exports_what_was_judged(folder, command, flags):
    Path("onnx2cann.toml").write_text('precision = "fp16"')
    Path("other.toml").write_text("conf = 0.3")
    assert folder(*next_command(folder(*command.split(), *flags.split()))).status == 0
    assert "must_keep_origin_dtype" in Path("atc/convert.sh").read_text()


def test_a_typed_flag_replaces_the_settings_that_belong_with_it(folder):
    Path("onnx2cann.toml").write_text('mean = 0.5\npixels = "nv12"\ncolor-matrix = "bt709"\nmax-drop = 0.5')
    flags = ("--preset", "imagenet", "--pixels", "rgb", "--min-dice", "0.9")
    result = folder("compare", "unet.onnx", "--input", "photos", *flags)
    assert result.status == 0 and "onnx2cann.toml" not in result.err


def test_the_keep_list_of_the_settings_is_for_float32_alone(folder):
    Path("onnx2cann.toml").write_text('keep-dtype = "keep.txt"\ninput = "photos"')
    assert folder("tune", "unet.onnx", "-o", "keep.txt").status == 0
    Path("keep.txt").write_text("OpType::Conv")
    result = folder("quantize", "unet.onnx")
    assert result.status == 0 and "--keep-dtype" not in result.out


def test_quantize_fails_if_the_result_overflows(folder):
    model = parse_model(
        "g (float[1,3,8,8] x) => (y) { c = Conv(x, w)  y = Mul(c, c) }", w=np.full((4, 3, 3, 3), 99, np.float32)
    )
    onnx.save(model, "big.onnx")
    result = folder("quantize", "big.onnx", "--input", "photos")
    assert result.status == 1 and "overflow" in result.err and "Next" not in result.out


def test_a_file_elsewhere_counts_its_paths_from_its_folder_however_it_was_saved(folder):
    Path("team").mkdir()
    Path("team/keep.txt").write_text("OpType::Conv\n")
    Path("team/flags.toml").write_bytes(
        b'\xef\xbb\xbfprecision = "fp16"\r\nkeep_dtype = "keep.txt"\r\nstrict = false\r\n'
    )
    assert described(folder, "--settings", "team/flags.toml") == described(
        folder, "--precision", "fp16", "--keep-dtype", "team/keep.txt"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("soc = Ascend310P3", "line 1"),
        ('presicion = "fp16"', "did you mean 'precision'"),
        ('decoder = "evil.py:f"', "not a flag that a settings file can hold"),
        ("[compare]\nconf = 0.3", "'compare' is not a flag"),
        ('conf = "high"', "conf:"),
        ("jobs = 0", "jobs:"),
        ('soc_version = "310P3"', "did you mean 'soc'"),
        (r'input = "photos\new"', "single quotes"),
        ('tile = "yes"', "true or false"),
        ("soc = {a = 1}", "cannot be"),
        ("soc = " + "[" * 30000, "not valid TOML"),
        ("#" * 70000, "is over"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_settings_file_is_named_with_its_cause(folder, text, message):
    Path("onnx2cann.toml").write_text(text)
    result = folder("compare", "unet.onnx")
    assert result.status == 2 and "onnx2cann.toml" in result.err and message in result.err


def test_a_program_shows_itself_in_a_notebook_and_its_types_can_be_imported(tmp_path, open_page):
    model = unet(16, 2)
    model.graph.node[0].name = '"></iframe><script>alert(1)</script>'
    program = pickle.loads(pickle.dumps(onnx2cann.compile(model)))
    assert isinstance(program, onnx2cann.Program) and len(repr(program)) < 80
    assert isinstance(onnx2cann.compare(model), onnx2cann.Report)
    (tmp_path / "notebook.html").write_text(f"<p>before</p>{program._repr_html_()}<p>after</p>")
    page = open_page(tmp_path / "notebook.html")
    assert page.locator("p").all_inner_texts() == ["before", "after"]
    assert "Ascend910B4" in page.frame_locator("iframe").locator("body").inner_text()
