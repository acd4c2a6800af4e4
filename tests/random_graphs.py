"""Makes valid graphs of several nodes: each fusion's pattern, near misses of it, and extreme constants.

A graph is a few motifs with ordinary constants and then one that may have extreme ones, so that what comes
after never magnifies a rounding error. tests/differential.py compares them with onnxruntime.
"""

import math
import random

import numpy as np
import onnx
from onnx import numpy_helper

FACTORS = [1e-6, 1e-3, 1 / 255, 1 / 60, 0.1, 3, 60, 255, 1e3, 1e5]
SHIFTS = [1e-3, 3, 100, 1000, 1000.125, 2048, 40000, 1e5]
FOLDED_FACTORS = [1e-3, 1 / 255, 1 / 255, 0.1, 3, 255, 255, 1e3]  # most of them near the limit of a fold
ROUNDER = 1.5 * 2**23  # adding and removing it rounds a float32 to a whole number

FUNCTIONS = """
<domain: "local", opset_import: ["": 18]> Branch <alpha> (x, c) => (y) {
    y = If(c) <then_branch = t () => (float[] p) { p = LeakyRelu<alpha: float = @alpha>(x) },
               else_branch = e () => (float[] q) { q = Neg(x) }> }
<domain: "local", opset_import: ["": 18]> Plain <alpha> (x, c) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
<domain: "local", opset_import: ["": 18, "local": 1]> Nested <alpha> (x, c) => (y) {
    y = local.Branch<alpha: float = @alpha>(x, c) }
"""


class RandomGraph:
    """Every motif takes and gives a tensor of `shape`, except those of `LAST_MOTIFS`."""

    def __init__(self, seed):
        self.rng, self.data = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.weights, self.outputs = [], {}, []
        self.extreme = False
        self.has_steps = False  # whether the last digit of a value can move its result by a whole step
        last = self.rng.choice(MOTIFS + LAST_MOTIFS)
        self.shape = (1, 16, 16, 16) if last is outlier else (self.rng.choice([1, 2]), 4, 6, 6)
        self.feeds = {"x": self.normal(*self.shape), "yes": np.array(True)}
        x = "x"
        for motif in self.rng.choices(MOTIFS, k=0 if last is outlier else self.rng.randint(0, 2)):
            x = motif(self, x)
        self.extreme, self.name = True, last.__name__
        self.outputs.append(last(self, x))

    def model(self):
        inputs = f"float[{','.join(map(str, self.shape))}] x, bool yes"
        outputs = ", ".join(dict.fromkeys(self.outputs))
        header = '<ir_version: 9, opset_import: ["": 18, "local": 1]>'
        model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {self} }} {FUNCTIONS}")
        model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in self.weights.items())
        return model

    def __str__(self):
        return "  ".join(self.lines)

    def node(self, op, *inputs):
        """Adds a node. An input is a name or a constant. Now and then its result is an output too."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        result = f"t{len(self.lines)}"
        self.lines.append(f"{result} = {op}({', '.join(names)})")
        if self.chance(0.02):
            self.outputs.append(result)
        return result

    def either_way(self, op, x, y):
        return self.node(op, *self.rng.sample([x, y], 2))

    def constant(self, value):
        name = f"k{len(self.weights)}"
        self.weights[name] = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        return name

    def chance(self, probability):
        return self.rng.random() < probability

    def normal(self, *shape):
        return self.data.standard_normal(shape).astype(np.float32)

    def usually(self, right, *near_misses):
        return self.rng.choice(near_misses) if self.chance(0.15) else right

    def number(self, extremes):
        size = self.rng.choice(extremes) if self.extreme and self.chance(0.8) else self.rng.uniform(0.5, 2)
        return self.usually(size, -size)

    def per_channel(self, extremes):
        shape = self.usually(self.rng.choice([(), (self.shape[1], 1, 1)]), (self.shape[3],), self.shape)
        return self.number(extremes) * self.data.uniform(0.9, 1, shape)

    def sized(self, x, sizes):
        """Returns `x` at an extreme size. The Neg keeps the factor out of any fold."""
        return self.node("Neg", self.node("Mul", x, self.rng.choice(sizes))) if self.extreme else x

    def conv(self, x):
        channels, groups, kernel = self.shape[1], self.rng.choice([1, 2]), self.rng.choice([1, 3])
        weight = self.normal(channels, channels // groups, kernel, kernel) / kernel / 2
        bias = [self.normal(channels)] if self.chance(0.5) else []
        op = self.usually("Conv", "ConvTranspose")
        return self.node(f"{op}<group={groups}, pads={[kernel // 2] * 4}>", x, weight, *bias)


def scale_after_conv(g, x):
    y = g.conv(g.sized(x, [1e-3, 300]))
    for _ in range(g.usually(1, 2, 4)):
        y = g.node(g.rng.choice(["Mul", "Div"]), y, g.per_channel(FOLDED_FACTORS))
    return y


def shift_after_conv(g, x):
    return g.either_way(g.rng.choice(["Add", "Sub"]), g.conv(x), g.per_channel(SHIFTS))


def scale_before_conv(g, x):
    return g.conv(g.node(g.rng.choice(["Mul", "Div"]), g.sized(x, [1e-6, 1e5]), g.per_channel(FOLDED_FACTORS)))


def batch_norm_after_conv(g, x):
    channels = g.shape[1]
    variance = abs(g.number([1e-12, 1e-8, 1e-5, 1e4, 1e10])) * g.data.uniform(0.5, 1, channels)
    scale, shift, mean = g.data.uniform(0.5, 2, channels), g.normal(channels), g.normal(channels)
    op = f"BatchNormalization<epsilon={g.rng.choice([1e-3, 1e-5, 1e-12]):.12f}>"
    return g.node(op, g.conv(g.sized(x, [1e-3, 1, 300])), scale, shift * g.chance(0.5), mean * g.chance(0.5), variance)


def pad_before_conv(g, x):
    pads = g.rng.choice([[0, 0, 1, 1, 0, 0, 1, 1], [0, 0, 2, 0, 0, 0, 0, 2], [0, 0, 3, 1, 0, 0, -1, 1]])
    padded = g.node(f'Pad<mode="{g.usually("constant", "edge")}">', x, pads, g.usually(0, -0.0, 1))
    return g.node("Conv", padded, g.normal(g.shape[1], g.shape[1], 3, 3) / 6)


def scalar_chain(g, x):
    ops, extremes = g.rng.choice([(["Mul", "Div"], FACTORS), (["Add", "Sub"], SHIFTS)])
    for _ in range(g.rng.randint(2, 3)):
        x = g.node(g.rng.choice(ops), x, g.number(extremes))
    return x


def gate(g, x):
    other = g.usually(x, "x")
    match g.rng.choice(["SiLU", "Mish", "GELU", "HardSwish"]):
        case "SiLU":
            gated = g.node(g.usually("Sigmoid", "Tanh"), other)
        case "Mish":
            gated = g.node("Tanh", g.node(g.usually("Softplus", "Relu"), other))
        case "GELU":
            erf = g.node("Erf", g.node("Div", other, g.usually(math.sqrt(2), 1.4, 2)))
            gated = g.either_way("Mul", g.either_way("Add", erf, g.usually(1, 1.1)), g.usually(0.5, 0.55))
        case _:
            clipped = g.node("Clip", g.either_way("Add", other, g.usually(3, 2.9)), 0, g.usually(6, 5))
            gated = g.node("Div", clipped, g.usually(6, 6.1))
    return g.either_way("Mul", x, gated)


def layer_norm(g, x):
    axes = g.rng.choice([[-1], [2, 3], [1]])
    centred = g.node("Sub", x, g.node("ReduceMean", g.usually(x, "x"), axes))
    square = g.node("Pow", centred, g.usually(2, 4)) if g.chance(0.5) else g.node("Mul", centred, centred)
    variance = g.either_way("Add", g.node("ReduceMean", square, g.usually(axes, [2])), g.rng.choice([0.01, 1]))
    unit = g.node("Div", centred, g.node("Sqrt", variance))
    return g.either_way("Add", g.either_way("Mul", unit, g.per_channel(FACTORS)), g.per_channel(SHIFTS))


def group_norm(g, x):
    groups = g.usually(2, 3)
    grouped = g.node("Reshape", x, [g.usually(g.shape[0], 1), groups, -1])
    scale, bias = g.usually(np.ones(groups), g.normal(groups)), g.usually(np.zeros(groups), g.normal(groups))
    unit = g.node("Reshape", g.node("InstanceNormalization", grouped, scale, bias), list(g.shape))
    return g.either_way("Add", g.either_way("Mul", unit, g.per_channel(FACTORS)), g.per_channel(SHIFTS))


def softmax(g, x):
    axes = [g.rng.choice([1, 2, -1])]
    shifted = g.node("Sub", x, g.node(g.usually("ReduceMax", "ReduceMean"), x, g.usually(axes, [2], [1, 2])))
    powers = g.node("Exp", shifted)
    total = g.node("ReduceSum", powers, g.usually(axes, [3]))
    return g.node("Div", powers, total) if g.chance(0.5) else g.node("Sub", shifted, g.node("Log", total))


def near_twins(g, x):
    op = g.rng.choice(["LeakyRelu", "local.Plain", "local.Branch", "local.Nested"])
    inputs = [x] if op == "LeakyRelu" else [x, "yes"]
    first, second = (g.node(f"{op}<alpha={g.rng.choice([0.1, 0.5, 0.9])}>", *inputs) for _ in range(2))
    return g.node("Add", first, second)


def rounding(g, x):
    g.has_steps, in_gate = True, g.chance(0.3)
    raised = g.node("Add", g.conv(x) if not in_gate and g.chance(0.7) else x, ROUNDER)
    if in_gate:
        return g.node("Div", g.node("Mul", x, g.node("Clip", g.node("Add", raised, 3 - ROUNDER), 0, 6)), 6)
    factor = g.rng.choice([1, 0.5, 2**-8])
    return g.node("Sub", raised if factor == 1 else g.node("Mul", raised, factor), ROUNDER * factor)


def empty_concat(g, x):
    """Joins an empty constant to rows of which a run selects none."""
    g.extreme = False
    rows = g.node("Reshape", x, [-1, 6])
    none = g.node("Compress<axis=0>", rows, g.node("Greater", g.node("ReduceMax<keepdims=0>", rows, [1]), 6e4))
    axis = g.rng.choice([0, 1])
    return g.node("Shape", g.either_way(f"Concat<axis={axis}>", none, np.zeros((0, 3 if axis else 6))))


def outlier(g, x):
    g.feeds[x].flat[g.rng.randrange(g.feeds[x].size)] = g.rng.choice([1e4, 1e6, -1e9, 1e30, np.inf, np.nan])
    return g.node("Conv<pads=[1,1,1,1]>", x, g.normal(16, 16, 3, 3) / 12)


MOTIFS = [scale_after_conv, shift_after_conv, scale_before_conv, batch_norm_after_conv] * 2
MOTIFS += [pad_before_conv, scalar_chain, gate, layer_norm, group_norm, softmax, near_twins]
LAST_MOTIFS = [rounding, empty_concat, outlier]
