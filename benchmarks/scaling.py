"""Shows how compiling grows with nodes and with weights, beside opening an onnxruntime session. Linux only."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MEASURE = """
import sys, time, {module}
open_model = {opener}
def megabytes(): return int(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)) / 1e3
open_model(sys.argv[2])
before, start = megabytes(), time.perf_counter()
open_model(sys.argv[1])
print(f"{{time.perf_counter() - start:.2f}} s, {{megabytes() - before:.0f}} MB")
"""
SIDES = ("onnx2cann", "onnx2cann.compile"), ("onnxruntime", "onnxruntime.InferenceSession")


def save(path: Path, nodes: list, weights: list, shape: list[int]) -> Path:
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def residual_blocks(folder: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(count // 4):
        weights.append(numpy_helper.from_array(rng.random((8, 8, 3, 3), np.float32), f"w{i}"))
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"c{i}"], pads=[1] * 4),
            helper.make_node("Sigmoid", [f"c{i}"], [f"s{i}"]),
            helper.make_node("Mul", [f"c{i}", f"s{i}"], [f"m{i}"]),
            helper.make_node("Add", [f"m{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    return save(folder / f"{count}.onnx", nodes, weights, [1, 8, 16, 16])


def external_weights(folder: Path, layers: int, side: int = 4096) -> Path:
    size = 4 * side * side
    weights = []
    with (folder / f"{layers}.data").open("wb") as file:
        file.truncate(layers * size)
    for i in range(layers):
        weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[side, side], data_location="EXTERNAL")
        for key, value in {"location": f"{layers}.data", "offset": i * size, "length": size}.items():
            weight.external_data.add(key=key, value=str(value))
        weights.append(weight)
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(layers)]
    return save(folder / f"{layers}_layers.onnx", nodes, weights, [1, side])


def main(folder: Path) -> None:
    models = {f"{count:,} nodes": residual_blocks(folder, count) for count in (500, 5_000, 50_000)}
    for layers in (4, 36):
        gigabytes = layers * 4 * 4096**2 / 1e9
        models[f"{gigabytes:.1f} GB of external weights"] = external_weights(folder, layers)
    warm_up = residual_blocks(folder, 4)
    print("| Model | Compiling: time, added memory | Opening a session |\n|---|---|---|")
    for name, path in models.items():
        cells = []
        for module, opener in SIDES:
            command = [sys.executable, "-c", MEASURE.format(module=module, opener=opener), path, warm_up]
            try:
                cells.append(subprocess.check_output(command, text=True, timeout=60).strip())
            except subprocess.TimeoutExpired:
                cells.append("over 60 s")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
