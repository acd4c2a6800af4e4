"""Prints the figure against labels by chip and precision. Flags after the model are those of `onnx2cann compare`.

python benchmarks/accuracy.py MODEL.onnx --labels PATH [...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SOCS = ("Ascend310B4", "Ascend310P3", "Ascend910B4")
PRECISIONS = ("origin", "hf32", "mixed", "fp16", "bf16")


def figure(report: dict) -> str:
    return f"{float(report['labelled']['compiled']):.3f}"


def cell(arguments: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        command = [sys.executable, "-m", "onnx2cann", "compare", *arguments, "--json", path]
        errors = subprocess.run(command, capture_output=True, text=True).stderr
        if not path.exists():
            print(f"{' '.join(arguments[-4:])}: {errors.strip()}", file=sys.stderr)
            return "-"
        report = json.loads(path.read_text())
    text = figure(report)
    if not report["passed"]:
        text += " *"
    if not report["conclusive"]:
        text += ", inconclusive"
    return text


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    headers = ["Model", "Chip", *(f"`{name}`" for name in PRECISIONS)]
    print(f"| {' | '.join(headers)} |")
    print("|" + "---|" * len(headers))
    for soc in SOCS:
        cells = [cell([*sys.argv[1:], "--soc", soc, "--precision", precision]) for precision in PRECISIONS]
        print(f"| `{Path(sys.argv[1]).stem}` | {soc} | {' | '.join(cells)} |", flush=True)
