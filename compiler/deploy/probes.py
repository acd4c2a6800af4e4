"""Writes probes.cpp: each distinct call alone, at its bounds, with what the simulator gives for seeded inputs."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from textwrap import wrap

from onnx2cann.compiler.deploy.expected import Expected, Trial, simulate_alone
from onnx2cann.compiler.deploy.fills import Fill
from onnx2cann.compiler.emit import converted_weights
from onnx2cann.compiler.emit.literals import c_braces, c_number, c_string
from onnx2cann.compiler.emit.statements import LINE_WIDTH, Statements, type_definitions
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.optimise.memory_plan import padded
from onnx2cann.compiler.store.layout import padding
from onnx2cann.errors import Error, printable
from onnx2cann.lowering.declare.call_key import call_key
from onnx2cann.lowering.declare.run_time import at_bounds
from onnx2cann.lowering.ir.dtypes import FLOATS
from onnx2cann.lowering.ir.refusal import KernelFault, Refusal
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip


def probes_source(module: Module) -> tuple[str, list[str]]:
    """Returns the file's text, and a description of each call that it leaves out."""
    statements, functions, left_out = Statements(module.chip), list[str](), []
    for key, (calls, count) in _distinct_calls(module).items():
        label = printable(f"{calls[0].name} for node '{', '.join(calls[0].nodes)}'")
        try:
            trial = simulate_alone(calls[0].op, module.chip)
        except (KernelFault, Refusal, Error, MemoryError) as problem:
            left_out.append(f"{label}: {printable(str(problem).partition(chr(10))[0])}")
            continue
        lines = [
            f"void probe{len(functions)}(Probe& probe) {{",
            f"    probe.label = {c_string(label)};",
            f"    probe.description = {_raw_string(_description(key, calls, count))};",
            *_body(statements, trial, calls[0].nodes, module.chip),
            "}\n",
        ]
        functions.append("\n".join(lines))
    dtypes = (buffer.dtype for variant in module.variants for buffer in variant.routine.buffers())
    headers = ["operators.h", "probe.h"]
    if converted_weights.are_used(module):
        headers.append(converted_weights.HEADER)
    table = c_braces(f"probe{number}" for number in range(len(functions)))
    lines = [
        "// Each distinct call of the model, for `runner --probe`. Written by onnx2cann.",
        "#include <cmath>\n",
        *(f'#include "{header}"' for header in headers),
        "\nnamespace o2c {\nnamespace {\n",
        *(f"[[maybe_unused]] {definition}" for definition in type_definitions(dtypes)),
        "",
        *functions,
        "}  // namespace\n",
        f"const char* const kCompiledFor = {c_string(module.chip.name)};",
        *wrap(f"const std::vector<void (*)(Probe&)> kProbes{table};", LINE_WIDTH, subsequent_indent=" " * 4),
        "\n}  // namespace o2c\n",
    ]
    return "\n".join(lines), left_out


def _distinct_calls(module: Module) -> dict[str, tuple[list[Call], int]]:
    """Returns the calls of each key, and how many of them one set of shapes has at most."""
    calls: dict[str, list[Call]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for variant in module.variants:
        keyed = [(call_key(c.op), c) for c in variant.routine.calls if not (c.op.api.on_host or c.op.writes_nothing)]
        counts |= Counter(key for key, _ in keyed)
        for key, call in keyed:
            calls[key].append(call)
    return {key: (alike, counts[key]) for key, alike in calls.items()}


def _description(key: str, calls: Sequence[Call], count: int) -> str:
    inputs = at_bounds(calls[0].op).inputs
    members = {
        "key": key,
        "op": calls[0].name,
        "nodes": list(dict.fromkeys(node for call in calls for node in call.nodes)),
        "count": count,
        "strided": not all(x.is_contiguous for x in inputs),
        "dtypes": [x.dtype.name for x in inputs],
    }
    return json.dumps(members).removeprefix("{").removesuffix("}")


def _raw_string(members: str) -> str:
    """Returns JSON as a literal. JSON's own escape keeps a name from closing it."""
    return 'R"(' + members.replace(")", "\\u0029") + ')"'


def _body(statements: Statements, trial: Trial, nodes: tuple[str, ...], chip: Chip) -> Iterator[str]:
    end = 0
    for buffer in dict.fromkeys(x.buffer for x in (*trial.op.inputs, *trial.op.outputs)):
        yield f"    {statements.declaration(buffer, 'kArena', end)}"
        end += padded(buffer.nbytes, chip)
        end += padding(end)
    yield f"    probe.bytes = {end};"
    yield "    Calls& calls = probe.calls;"
    yield from statements.statement(Call(trial.op, nodes))
    for x, fill in trial.inputs:
        yield f"    probe.inputs.push_back({c_braces([statements.view(x), _fill(fill)])});"
    for expected in trial.results:
        statement = f"probe.results.push_back({_expected(statements, expected)});"
        yield from wrap(
            statement, LINE_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
        )
    if trial.length is not None:
        yield f"    probe.length = {trial.length};"


def _fill(fill: Fill) -> str:
    numbers = [hex(fill.first), hex(fill.step), fill.count, hex(fill.sign), fill.period, fill.multiplier]
    return "Fill" + c_braces([*numbers, c_braces(map(hex, fill.pattern))])


def _expected(statements: Statements, expected: Expected) -> str:
    samples = expected.samples
    if expected.view.dtype in FLOATS:
        samples = [float(f"{sample:.6g}") for sample in samples]
    figures = map(c_number, (expected.tolerance, expected.scale, expected.magnitudes))
    return c_braces([statements.view(expected.view), *figures, c_braces(map(c_number, samples))])
