"""The tour: build a model, compile it, show the lowering, compare."""

from onnx2cann.compiler.cli.flags import CompileFlags
from onnx2cann.compiler.cli.verdict import show_report
from onnx2cann.compiler.compare.cases import list_cases
from onnx2cann.compiler.compare.comparison import run_comparison
from onnx2cann.compiler.compare.report import Report
from onnx2cann.compiler.compare.run.runner import Runner
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.view.text import listing, summary
from onnx2cann.models import BUILDERS
from onnx2cann.models.scene import scene_for
from onnx2cann.passes.read.load import load_model

_HEAD, _TAIL = 8, 14  # the lines shown from each end of the listing


def run_demo(name: str, flags: CompileFlags) -> bool:
    model = load_model(BUILDERS[name]())
    print(f"1. Compiling a {name} with seeded random weights\n")
    module = flags.compile(model)
    print(*summary(module), sep="\n")
    print("\n2. The lowered program (`onnx2cann inspect` shows all of a model's)\n")
    lines = list(listing(module))
    print(*lines[:_HEAD], f"  ... {len(lines) - _HEAD - _TAIL} more lines", *lines[-_TAIL:], sep="\n")
    print("\n3. The simulator beside onnxruntime, on a drawn scene\n")
    runner = Runner(model, Settings(flags.options(model)))
    comparison = run_comparison(runner, list_cases(runner, scene_for(model.proto)))
    report = Report(comparison, with_msprobe=False)
    show_report(report.to_dict())
    return report.passed
