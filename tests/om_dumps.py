"""Writes dump files as a board would, without the reader's descriptor or its way of undoing layouts."""

from functools import cache

import numpy as np
import onnx

from tests.support import oracle, parse_model, random_array

NHWC, ND, NC1HWC0, C04, FRACTAL_NZ, NDC1HWC0 = 1, 2, 3, 12, 29, 32
DTYPES = {"float32": 1, "float16": 2, "int32": 7, "bool": 11, "bfloat16": 27}
MODEL = parse_model(
    """g (float[1,3,6,8] x) => (y) {
    ["conv1"] a = Conv<pads=[1,1,1,1]>(x, w1)  ["conv1_relu"] b = Relu(a)
    ["/block.1/Conv"] c = Conv(b, w2)  ["/block.1/bn"] d = BatchNormalization(c, gain, bias, bias, gain)
    ["pool"] e = AveragePool<kernel_shape=[1,2], strides=[1,2]>(d)
    ["head"] f = MatMul(e, w3)  ["flat"] y = Flatten(f) }""",
    w1=random_array((5, 3, 3, 3), seed=1),
    w2=random_array((18, 5, 1, 1), seed=2),
    w3=random_array((4, 19), seed=3),
    gain=np.full(18, 0.1, np.float32),
    bias=random_array(18, seed=4),
)
FEEDS = {"x": random_array((1, 3, 6, 8))}
LAYERS = {  # the BatchNormalization is folded into its Conv
    "b": ("Conv2D.conv1conv1_relu", NC1HWC0),
    "d": ("Conv2D._block_1_Conv", NC1HWC0),
    "e": ("AvgPoolV2.PartitionedCall_pool_AvgPoolV2_12", NHWC),
    "f": ("BatchMatMulV2.head", FRACTAL_NZ),
}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    if isinstance(value, bytes):
        return varint(number * 8 + 2) + varint(len(value)) + value
    return varint(number * 8) + varint(value)


def dump_bytes(outputs):
    """One input and one workspace surround the outputs, and each output is aligned to 32 bytes."""
    header, body = field(1, b"2.0") + field(4, field(1, 2) + field(5, 6)) + field(8, field(3, 4)), b"inputs"
    for y in outputs:
        content = y["array"].tobytes() + bytes(-y["array"].nbytes % 32)
        message = field(1, y.get("dtype", DTYPES[y["array"].dtype.name])) + field(2, y.get("layout", ND))
        for number, shape in ((3, y.get("shape", y["array"].shape)), (7, y.get("original", ()))):
            message += field(number, field(1, b"".join(map(varint, shape))))
        if "origin" in y:
            message += field(4, field(1, y["origin"][0].encode()) + field(2, y["origin"][1]))
        header += field(3, message + field(6, y.get("size", len(content))))
        body += content
    return len(header).to_bytes(8, "little") + header + body + b"work"


def on_device(x, layout):
    """Places each element by the layout's formula. The padding is NaN, so that reading it shows."""
    at = list(np.indices(x.shape))
    if layout == NHWC:
        at = [at[0], at[2], at[3], at[1]]
    elif layout in (NC1HWC0, C04):
        block = 4 if layout == C04 else 16
        at = [at[0], at[1] // block, at[2], at[3], at[1] % block]
    elif layout == NDC1HWC0:
        at = [at[0], at[2], at[1] // 16, at[3], at[4], at[1] % 16]
    elif layout == FRACTAL_NZ:
        at = [*at[:-2], at[-1] // 16, at[-2] // 16, at[-2] % 16, at[-1] % 16]
    shape = [int(index.max()) + 1 for index in at]
    blocks = {NC1HWC0: [16], C04: [4], NDC1HWC0: [16], FRACTAL_NZ: [16, 16]}.get(layout, [])
    array = np.full(shape[: len(shape) - len(blocks)] + blocks, np.nan, np.float16)
    array[tuple(at)] = x
    return {"array": array, "layout": layout, "original": x.shape}


def tensors(model=MODEL, feeds=FEEDS):
    every = onnx.ModelProto.FromString(model.SerializeToString())
    del every.graph.output[:]
    every.graph.output.extend(onnx.ValueInfoProto(name=y) for node in model.graph.node for y in node.output)
    return oracle(every, feeds)


@cache
def right_tensors():
    return tensors()


def write_file(folder, name, outputs, task=1):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"{name}.{task}.0.{1700000000000000 + task}").write_bytes(dump_bytes(outputs))
    return path


def write_dump(folder, arrays=None, only="bdef"):
    arrays = arrays or right_tensors()
    layers = [(name, on_device(arrays[y], layout)) for y, (name, layout) in LAYERS.items() if y in only]
    return [write_file(folder, name, [output], task) for task, (name, output) in enumerate(layers)]
