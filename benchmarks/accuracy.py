"""Prints a table of comparisons by chip and precision. Flags after the model are those of `onnx2cann compare`.

python benchmarks/accuracy.py MODEL.onnx --input photos [...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SOCS = ("Ascend310B4", "Ascend310P3", "Ascend910B4")
PRECISIONS = ("origin", "hf32", "mixed", "fp16", "bf16")


def figure(report: dict) -> str:
    """Returns a detector's mAP, the lowest Dice of a mask's classes, or else the largest channel error."""
    task = report["task"]
    if "map50_95" in task:
        return f"mAP {float(task['map50_95']):.3f}"
    if task.get("classes"):
        return f"Dice {min(float(row['dice']) for row in task['classes']):.3f}"
    return f"error {max(float(output['error']) for output in report['outputs']):.1e}"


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
        text += ", fails"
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
