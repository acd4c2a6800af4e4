"""Compares random graphs with onnxruntime, across chips and precisions.

The tests run a few seeds. For a long run: python -m tests.differential SECONDS [FIRST_SEED]
"""

import copy
import sys
import time
from collections import Counter
from itertools import count

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import onnx2cann
from onnx2cann.lowering.target.chips import find_chip
from tests.random_graphs import RandomGraph
from tests.support import SOCS, oracle

CONVOLUTIONS = ("Conv", "ConvTranspose")
BOUNDS = {"lowest": -65504, "highest": 65504, "-infinity": -np.inf, "infinity": np.inf}


def in_float16(model, values, ops, saturates):
    """The model with the float operands and results of these operators rounded to float16; of all, for None."""
    model = copy.deepcopy(model)
    nodes, weights = [], {weight.name for weight in model.graph.initializer}

    def round_into(source, target):
        bounds = ["lowest", "highest"] if saturates or source in weights else ["-infinity", "infinity"]
        nodes.append(helper.make_node("Clip", [source, *bounds], [f"{target}.clipped"]))
        nodes.append(helper.make_node("Cast", [f"{target}.clipped"], [f"{target}.half"], to=TensorProto.FLOAT16))
        nodes.append(helper.make_node("Cast", [f"{target}.half"], [target], to=TensorProto.FLOAT))

    for node in map(copy.deepcopy, model.graph.node):
        result, narrow = node.output[0], ops is None or node.op_type in ops
        for position, name in enumerate(node.input):
            if narrow and values[name].dtype == np.float32:
                node.input[position] = f"{result}.{position}"
                round_into(name, node.input[position])
        nodes.append(node)
        if narrow and values[result].dtype == np.float32:
            node.output[0] = f"{result}.wide"
            round_into(node.output[0], result)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    for name, bound in BOUNDS.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(bound), name))
    return model


def all_values(graph, model):
    exposed = copy.deepcopy(model)
    hidden = [node.output[0] for node in model.graph.node if node.output[0] not in graph.outputs]
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, hidden))
    return graph.feeds | graph.weights | oracle(exposed, graph.feeds)


def share_wrong(got, want, rounded):
    """The share of elements that are further from `want` than the arithmetic explains.

    `rounded` is onnxruntime's result with the chip's float16 steps and no fusion, or None if there are none.
    Errors are measured against the spread of the values, so that neither an offset nor an outlier hides one.
    """
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return 1
    finite = np.isfinite(want)
    if want.dtype != np.float32 or not finite.any():
        return 1 - np.array_equal(got, want, equal_nan=True)
    got, want = got.astype(float), want.astype(float)
    spread = np.ptp(np.percentile(want[finite], [5, 95]))
    allowed = 1e-4 * spread
    with np.errstate(invalid="ignore"):
        if rounded is not None:
            allowed = 1e-2 * spread + 8 * np.nan_to_num(abs(rounded - want), nan=np.inf, posinf=np.inf).max()
    if np.isinf(allowed):
        return 0  # float16 has lost the result with or without fusions
    return 1 - np.isclose(got, want, rtol=2e-6, atol=allowed, equal_nan=True).mean()


def faults(seed):
    """Returns a line for each chip and precision on which this seed's graph gives a wrong answer."""
    graph = RandomGraph(seed)
    model = graph.model()
    values, found = all_values(graph, model), []
    targets = [("Ascend910B4", "origin"), ("Ascend310P3", "origin")]
    targets.append((graph.rng.choice(SOCS), graph.rng.choice(["origin", "fp16", "mixed"])))
    for soc, precision in dict.fromkeys(targets):
        chip, rounded = find_chip(soc), {}
        if precision != "origin":
            rounded = oracle(in_float16(model, values, None, chip.saturates), graph.feeds)
        elif not chip.has_fp32_cube and any(node.op_type in CONVOLUTIONS for node in model.graph.node):
            rounded = oracle(in_float16(model, values, CONVOLUTIONS, chip.saturates), graph.feeds)
        for name, got in onnx2cann.compile(model, soc, precision).run(graph.feeds).items():
            share = share_wrong(got, values[name], rounded.get(name))
            if share > (0.05 if graph.has_steps else 0):
                found.append(f"{graph.name} on {soc} in {precision}: seed {seed}, {share:.1%} of {name} in {graph}")
    return found


def main(seconds, first_seed=0):
    end, finds = time.monotonic() + float(seconds), Counter()
    for seed in count(int(first_seed)):
        for fault in faults(seed):
            kind = fault.partition(":")[0]
            if kind not in finds:
                print(fault, flush=True)
            finds[kind] += 1
        if time.monotonic() > end:
            break
    print(f"{seed - int(first_seed) + 1} seeds in {seconds} s, {finds.total()} wrong answers: {dict(finds)}")
    return bool(finds)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
