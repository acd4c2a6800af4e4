"""Mutates each kind of file that we read, and the options. Nothing but onnx2cann.Error may come out.

The tests run a few seeds of each target. For a long run: python -m tests.fuzz TARGET SECONDS [FIRST_SEED]
"""

import copy
import hashlib
import json
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import onnx

import onnx2cann
from onnx2cann.compiler.cli.flags import CompileFlags, PictureFlags
from onnx2cann.compiler.emit.calls import calls_source
from onnx2cann.compiler.store import layout
from onnx2cann.compiler.view.formats import render_view
from onnx2cann.lowering.declare.call_key import call_key
from onnx2cann.lowering.declare.reports import is_strided
from onnx2cann.lowering.target.board import Result
from onnx2cann.models import segnet, yolo
from onnx2cann.passes.pictures.aipp import Aipp
from onnx2cann.passes.pictures.aipp_file import aipp_text
from onnx2cann.passes.pictures.frame import Frame
from onnx2cann.passes.read.load import load_model
from tests import om_dumps
from tests.fuzz_text import fuzz_labels, fuzz_settings
from tests.node_cases import as_array, node_cases
from tests.support import assert_close, oracle, parse_model, random_array, random_feeds

NUMBERS = [0, 1, -1, 2, 3, 5, -2, 7, 9, 64, 255, 10**5, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 0.5, 1e-30, 1e30, float("inf"), float("nan")]
WORDS = ["", "x", "y", "\u5377\u79ef", "a\nb", "\0", "nearest", "SAME_UPPER", "../x", "{}", "inf"]
JUNK = [*NUMBERS, *REALS, *WORDS, None, True, [], {}, [[]], [0], [1, 2], {"sum": [[1, 0]]}, {"sum": [[2**70, 0, 0]]}]
CONTROL = """g (float[4,3] x) => (y, z) { p = Greater(x, half)  i = NonZero(p)  n = Shape<start=1>(i)  k = Squeeze(n)
    z = Loop(k, yes, x) <body = b (int64 j, bool c, a) => (bool go, a2) { go = Identity(c)  row = Tanh(a)
        few = Less(j, two)  a2 = If(few) <then_branch = t () => (float[] u) { u = Add(a, row) },
                                          else_branch = f () => (float[] v) { v = Concat<axis=0>(a, x) }> }>
    boxes = Reshape(x, one_image)  scores = Slice(boxes, nought, one, axis)  by_class = Transpose<perm=[0,2,1]>(scores)
    y = NonMaxSuppression(boxes, by_class, n, half) }"""

COMPOSED = (
    """g (float[20,2,3] x, int32[2] n) => (y, h) {
    y, h = GRU<hidden_size=2, direction="bidirectional", linear_before_reset=1>(x, gru_w, gru_r, , n) }""",
    """g (float[2,3] x, int64[3] s) => (y) { t = Reshape(x, s)  u = Tanh(t)  y = Concat<axis=1>(u, t) }""",
    """g (float[1,2,4,4] x, float[1,2,4,4] o, float[1,1,4,4] m) => (y) {
    c = com.microsoft.FusedConv<activation="Clip", activation_params=[0.0,6.0], strides=[1,1]>(x, kernel)
    d = mmcv.MMCVModulatedDeformConv2d<stride=[1,1], padding=[0,0], groups=1, deform_groups=1>(c, o, m, kernel)
    p = com.microsoft.FusedMatMul<alpha=0.5, transB=1, transBatchA=0>(d, x)  q = com.microsoft.BiasGelu(p, row)
    y = com.microsoft.SkipLayerNormalization<epsilon=0.001>(q, x, row, row) }""",
    """g (float[2,5,4] b, float[2,5,3] s) => (n, y, p, c) { n, y, p, c = TRT.EfficientNMS_TRT<background_class=-1,
    box_coding=1, iou_threshold=0.5, score_threshold=0.25, max_output_boxes=4, score_activation=0>(b, s) }""",
)

PROBED = """g (float[1,2,4,5] x) => (y, z) { c = Conv<pads=[1,1,1,1]>(x, w)  t = Transpose<perm=[0,1,3,2]>(c)
    s = Sigmoid(t)  m = Mul(t, s)  n = Neg(m)  a = Add(n, t)  y = Softmax(a)  p = Mish(x)  z = Concat<axis=2>(p, c) }"""
PROBE_JUNK = [*JUNK, "\x1b[2J", "\ud800", "-" * 5000, 10**400, 5e-324, 1e6]

AIPP_WORDS = ["YUV420SP_U8", "RGB888_U8", "XRGB8888_U8", "YUV400_U8", "RAW10", "dynamic", "true"]
AIPP_BLOCKS = {
    "bgr": Aipp("RGB888_U8", swaps_rb_or_uv=True, mean=(123, 116, 103), minimum=(0.6, 0.2, 0.5), gain=(0.017,) * 3),
    "nv12": Aipp(
        "YUV420SP_U8",
        source=(10, 16),
        crop=(2, 2, 6, 8),
        matrix=(298, 0, 409, 298, -100, -208, 298, 516, 0),
        input_bias=(16, 128, 128),
        padding=(1, 2, 1, 2),
    ),
    "xrgb": Aipp("XRGB8888_U8", source=(8, 12), skips_first_byte=True, matrix=(76, 150, 30, 0, 0, 0, 0, 0, 0)),
    "gray": Aipp("YUV400_U8", source=(16, 16), crop=(1, 1, 0, 0)),
}
AIPP_FILES = [aipp_text([block], Frame(name, (8, 12), (8, 12))).strip() for name, block in AIPP_BLOCKS.items()]
AIPP_KEYS = sorted({key for text in AIPP_FILES for key in re.findall(r"(\w+):", text)})


def composed_models():
    """Operators and forms that onnx has no node case for."""
    shapes = {"gru_w": (2, 6, 3), "gru_r": (2, 6, 2), "kernel": (2, 2, 1, 1), "row": 4}
    for text in COMPOSED:
        model = parse_model(text, **{name: random_array(shape) for name, shape in shapes.items() if name in text})
        model.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in ("com.microsoft", "mmcv", "TRT"))
        yield model


def control_model():
    constants = {"half": np.float32(0.5), "yes": True, "two": 2, "nought": [0], "one": [1], "axis": [2]}
    return parse_model(CONTROL, one_image=[1, 3, 4], **constants)


@cache
def models():
    """Each node case comes with all but its first input as weights, so that mutations reach shapes and axes."""
    found = [segnet(8, 2), yolo(32, 2, 2), control_model(), *composed_models()] * 60
    for case in node_cases():
        model, arrays = copy.deepcopy(case.model), [as_array(x) for x in case.data_sets[0][0]]
        if len(model.graph.node) < 30 and all(isinstance(x, np.ndarray | np.generic) and x.size < 5000 for x in arrays):
            pairs = list(zip(model.graph.input, arrays))[1:]
            model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), info.name) for info, x in pairs)
            found.append(model)
    return found


def messages(message):
    yield message
    for field, content in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for child in content if field.is_repeated else [content]:
                yield from messages(child)


def mutate_message(rng, message, names):
    if isinstance(message, onnx.TensorProto) and rng.random() < 0.7:
        with suppress(Exception), np.errstate(all="ignore"):
            array = onnx.numpy_helper.to_array(message).copy()
            array.flat[rng.randrange(array.size)] = rng.choice(REALS + NUMBERS if array.dtype.kind == "f" else NUMBERS)
            return message.CopyFrom(onnx.numpy_helper.from_array(array, message.name))
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.85 else message.DESCRIPTOR.fields)
    texts = WORDS + names + ["Conv", "Loop", "If", "Reshape", "Resize", "Concat", "Pad", "TopK", "Constant"]
    pool = {field.TYPE_STRING: texts, field.TYPE_BYTES: [w.encode() for w in WORDS], field.TYPE_FLOAT: REALS}
    new, content = rng.choice(pool.get(field.type, NUMBERS)), getattr(message, field.name)
    with suppress(ValueError, TypeError, IndexError, AttributeError):
        if rng.random() < 0.1 or (field.type == field.TYPE_MESSAGE and not field.is_repeated):
            message.ClearField(field.name)
        elif not field.is_repeated:
            setattr(message, field.name, new)
        elif (draw := rng.random()) < 0.25:
            del content[rng.randrange(len(content))]
        elif field.type == field.TYPE_MESSAGE:
            content.add().CopyFrom(rng.choice(content[:-1] or content))
        elif draw < 0.45:
            content.append(new)
        else:
            content[rng.randrange(len(content))] = new


def use(program, rng):
    module = program._module
    json.dumps(program.describe())
    calls_source(module, "", 0)
    render_view(module, "m", rng.choice(["text", "dot", "svg", "onnx", "html"]), "aclnn", "", None)
    routine = module.variants[0].routine
    if sum(buffer.nbytes for buffer in routine.buffers()) + module.arena_bytes < 2**22:
        data = np.random.default_rng(0)
        program.run({name: (2 * data.random(x.shape)).astype(x.dtype) for name, x in routine.inputs.items()})


def fuzz_model(rng, folder):
    model = copy.deepcopy(rng.choice(models()))
    parts = list(messages(model))
    parts += [part for part in parts if isinstance(part, onnx.AttributeProto | onnx.TensorProto)] * 3
    names = [name for node in model.graph.node for name in (*node.input, *node.output)][:20]
    for part in rng.choices(parts, k=rng.randint(1, 3)):
        mutate_message(rng, part, names)
    content = bytearray(model.SerializeToString())
    for _ in range(3 * (rng.random() < 0.1) * bool(content)):
        content[rng.randrange(len(content))] = rng.randrange(256)
    (folder / "m.onnx").write_bytes(content)
    soc, precision = rng.choice(["910B4", "310P3", "310B4"]), rng.choice(["origin", "fp16", "mixed"])
    onnx2cann.compile(folder / "m.onnx", soc, precision).save(folder / "m.cann")
    try:
        program = onnx2cann.load(folder / "m.cann")
    except onnx2cann.Error as error:
        raise AssertionError(f"a program that was saved does not load: {error}") from None
    use(program, rng)


def with_header(content, edit):
    """The .cann file with an edited header, and a checksum to match."""
    end = layout.PREAMBLE.size + layout.PREAMBLE.unpack_from(content)[2]
    edit(header := json.loads(content[layout.PREAMBLE.size : end]))
    text = json.dumps(header).encode()
    start = layout.PREAMBLE.pack(layout.MAGIC, layout.VERSION, len(text)) + text
    body = start + bytes(layout.padding(len(start))) + content[end + layout.padding(end) : -32]
    return body + hashlib.sha256(body).digest()


def places(item):
    for key in item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ():
        yield item, key
        yield from places(item[key])


def fuzz_program(rng, folder):
    def edit(header):
        every = list(places(header))
        for holder, key in rng.choices(every, k=rng.randint(1, 2)):
            with suppress(LookupError):
                old, draw = holder[key], rng.random()
                if draw < 0.05:
                    del holder[key]
                elif draw < 0.55 and type(old) is int:
                    holder[key] = rng.choice([old + 1, old - 1, old * 2, 0, old + 64, *NUMBERS[-7:]])
                else:
                    alike = [h[k] for h, k in rng.choices(every, k=9) if type(h[k]) is type(old)]
                    holder[key] = copy.deepcopy(rng.choice(alike if alike and draw < 0.8 else JUNK))

    onnx2cann.compile(rng.choice(models()), rng.choice(["910B4", "310P3"]), max_dim=64).save(folder / "m.cann")
    content = (folder / "m.cann").read_bytes()
    for _ in range(8):
        (folder / "m.cann").write_bytes(with_header(content, edit))
        with suppress(onnx2cann.Error):
            use(onnx2cann.load(folder / "m.cann"), rng)


def fuzz_options(rng, folder):
    model = parse_model('g (float[N,3,H,W] x) => (y) { ["act"] y = Relu(x) }')
    pieces = [*WORDS, *"::,,;;x*-/.e[]( \uff0c\uff1a\u00b2\u0663", *map(str, NUMBERS), "x:1,3,4,4", "x:-1,3,4,4", "act"]

    def text():
        return "".join(rng.choices(pieces, k=rng.randint(0, 7)))

    def anything():
        return rng.choice([*JUNK, text(), [rng.choice(JUNK)], [[rng.choice(JUNK)] * 2], {"x": rng.choice(JUNK)}])

    feeds = {"x": np.ones((1, 3, 4, 4), np.float32)}
    compiling = ["soc", "precision", "input_shapes", "out_nodes", "strict", "dynamic_batch_size", "dynamic_image_size"]
    compiling += ["keep_dtype", "resize_strategy", "max_dim"]
    judging = ["task", "tolerance", "letterbox", "scale", "mean", "std", "against", "inputs"]
    shape = {"input_shapes": {"x": (1, 3, 4, 4)}}
    flag = rng.choice(["soc", "precision", "dynamic_batch_size", "input_shape", "out_nodes", "dynamic_image_size"])
    flags = {"input_shape": ["x:1,3,4,4"], flag: text() if flag[-1] in "cn" or "batch" in flag else [text()]}
    rng.choice(
        [
            lambda: CompileFlags(**flags).compile(load_model(model)),
            lambda: PictureFlags(scale=text(), mean=text(), std=text()).preprocessing(),
            lambda: onnx2cann.compile(model, **shape | {rng.choice(compiling): anything()}),
            lambda: onnx2cann.compare(model, **{"inputs": feeds, **shape, rng.choice(judging): anything()}).to_dict(),
            lambda: onnx2cann.compile(model, **shape).run(
                rng.choice([feeds, anything()]), rng.choice(["sim", anything()])
            ),
            lambda: rng.choice([onnx2cann.load, onnx2cann.compile])(anything()),
        ]
    )()


def fuzz_dump(rng, folder):
    folder = Path(tempfile.mkdtemp(dir=folder))
    try:
        paths = om_dumps.write_dump(folder)
        for path in rng.sample(paths, rng.randint(1, 2)):
            content, draw = bytearray(path.read_bytes()), rng.random()
            if draw < 0.1:
                del content[rng.randrange(len(content)) :]
            elif draw < 0.3:
                content[rng.randrange(8 + content[0])] = rng.randrange(256)
            elif draw < 0.4:
                content[-rng.randint(1, 64) :] = rng.randbytes(64)
            else:
                shapes = [[n % 2**64 for n in rng.choices(NUMBERS + [1, 16] * 9, k=rng.randint(0, 7))] for _ in "ab"]
                odd = {"dtype": rng.randrange(30), "layout": rng.choice([0, 1, 3, 4, 12, 27, 29, 32])}
                odd |= {"shape": shapes[0], "original": shapes[1], "size": rng.choice(NUMBERS) % 2**64}
                odd |= {"origin": (rng.choice([*WORDS, "head", "conv1", "pool/Pad"]), rng.randrange(3))}
                output = {"array": np.ones((1, 1, 6, 8, 16), np.float16), "layout": 3, "original": (1, 5, 6, 8)}
                content = om_dumps.dump_bytes([output | dict(rng.sample(sorted(odd.items()), rng.randint(1, 3)))])
            path.write_bytes(content)
        json.dumps(onnx2cann.compare(om_dumps.MODEL, om_dumps.FEEDS, against=folder).to_dict())
    finally:
        shutil.rmtree(folder)


def mutate_aipp_line(rng, lines):
    place, draw = rng.randrange(len(lines)), rng.random()
    key = lines[place].partition(":")[0]
    if draw < 0.15:
        del lines[place]
    elif draw < 0.2:
        lines.insert(place, rng.choice(lines))
    elif draw < 0.25:
        lines[place] = f"{key}: {rng.choice([*JUNK, *AIPP_WORDS])}"
    elif draw < 0.3:
        lines[:] = [*lines, *(line.replace("rank: 0", "rank: 1") for line in lines)]
    else:
        key = key.strip() if draw < 0.7 else rng.choice(AIPP_KEYS)
        values = [0, 1, 2, 3, 4, 8, 12, 16, 32, 33, 255, 256, 4096, -1, 2**15 - 1, -(2**15)]
        if key.startswith(("min", "var", "padding_value")):
            values = [*REALS, 1, 255, 65504, -65504, 1e-8]
        elif key in ("crop", "padding") or key.endswith("switch"):
            values = ["true", "false"]
        elif key == "input_format":
            values = AIPP_WORDS
        lines[:] = [line for line in lines if not line.strip().startswith(f"{key}:")]
        lines.insert(-1, f"{key}: {rng.choice(values)}")


def fuzz_aipp(rng, folder):
    lines = rng.choice(AIPP_FILES).split("\n")
    for _ in range(rng.randint(1, 3)):
        mutate_aipp_line(rng, lines)
    content = bytearray("\n".join(lines).encode())
    if (draw := rng.random()) < 0.1:
        content[rng.randrange(len(content))] = rng.randrange(256)
    elif draw < 0.13:
        del content[rng.randrange(len(content)) :]
    (path := folder / "aipp.cfg").write_bytes(content)
    shape = rng.choice(["1,3,8,12", "2,3,8,12", "1,1,8,12", "1,8,12,3"])
    model = parse_model(f"g (float[{shape}] x, float[{shape}] z) => (y) {{ y = Sub(x, z) }}")
    options = {
        "aipp": path,
        "soc": rng.choice(["910B4", "310P3", "310B4"]),
        "precision": rng.choice(["origin", "fp16"]),
    }
    if (draw := rng.random()) < 0.5:
        json.dumps(onnx2cann.compare(model, preset=rng.choice([None, "yolox", "imagenet"]), **options).to_dict())
        return
    program = onnx2cann.compile(model, **options)
    program.save(folder / "m.cann")
    try:
        use(onnx2cann.load(folder / "m.cann"), rng)
        if draw < 0.6 and shape != "1,8,12,3":
            onnx2cann.export(model, folder / "atc", **options)
            again = onnx2cann.compile(model, **options | {"aipp": folder / "atc/aipp.cfg"})
            assert again.describe()["calls"] == program.describe()["calls"]
    except onnx2cann.Error as error:
        raise AssertionError(f"a file that compiles is refused later: {error}") from None


def probe_of(program, rng):
    """What the runner might write for this program, with some calls that fail."""
    module = program._module
    calls = [
        {
            "key": call_key(call.op),
            "op": call.name,
            "strided": is_strided(call.op),
            "result": "ok" if rng.random() < 0.85 else rng.choice(list(Result)).value,
            "status": rng.choice([0, 11, 561103]),
            "seconds": 1e-5,
        }
        for call in module.routine.calls
    ]
    return {"format": 1, "soc": module.chip.name, "toolkit": "8.1.RC1", "calls": calls}


def mutated_probe(rng, probe):
    for _ in range(rng.randint(0, 2)):
        every = list(places(probe))
        holder, key = rng.choice(every if rng.random() < 0.7 else [(probe, key) for key in probe])
        if (draw := rng.random()) < 0.1:
            del holder[key]
        else:
            alike = [h[k] for h, k in every if k == key] + [v for v in PROBE_JUNK if type(v) is type(holder[key])]
            holder[key] = copy.deepcopy(rng.choice(alike if draw < 0.85 else PROBE_JUNK))
    content = bytearray(json.dumps(probe).encode())
    if (draw := rng.random()) < 0.05:
        content[rng.randrange(len(content))] = rng.randrange(256)
    elif draw < 0.08:
        del content[rng.randrange(len(content)) :]
    return content


def fuzz_probe(rng, folder):
    """A probe may also change the calls, but neither the results nor the terminal."""
    model = parse_model(PROBED, w=random_array((2, 2, 3, 3)))
    feeds, soc, paths = random_feeds(model), rng.choice(["910B4", "310B4"]), []
    program = onnx2cann.compile(model, soc)
    for number in range(rng.randint(1, 3)):
        paths.append(folder / f"{number}.json")
        paths[-1].write_bytes(mutated_probe(rng, probe_of(program, rng)))
        try:
            program = onnx2cann.compile(model, soc, board=paths)
        except onnx2cann.Error as error:
            assert str(error).replace("\n", "").isprintable()
            raise
    use(program, rng)
    json.dumps(program.describe(), allow_nan=False)
    text = render_view(program._module, "m", "text", "aclnn", "", None).decode()
    assert text.replace("\n", "").isprintable()
    for got, want in zip(program.run(feeds).values(), oracle(model, feeds).values()):
        assert_close(got, want, 1e-5 if soc == "910B4" else 2e-3)  # the 310B may fall back to float16


TARGETS = {
    "model": fuzz_model,
    "program": fuzz_program,
    "options": fuzz_options,
    "dump": fuzz_dump,
    "aipp": fuzz_aipp,
    "probe": fuzz_probe,
    "labels": fuzz_labels,
    "settings": fuzz_settings,
}


def try_seed(target, seed, folder):
    with suppress(onnx2cann.Error):
        TARGETS[target](random.Random(seed), folder)


class TooSlow(BaseException):
    pass


def main(target, seconds, first_seed=0):
    def stop(*_):
        raise TooSlow

    models()
    resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
    signal.signal(signal.SIGALRM, stop)
    end, finds = time.monotonic() + float(seconds), set()
    with tempfile.TemporaryDirectory() as folder:
        for seed in count(int(first_seed)):
            signal.alarm(10)
            try:
                try_seed(target, seed, Path(folder))
            except (Exception, TooSlow) as problem:
                frames = [f for f in traceback.extract_tb(problem.__traceback__) if "onnx2cann/" in f.filename]
                place = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames[:-4:-1])
                if place not in finds or not place:
                    print(f"seed {seed}: {problem!r:.260} at {place}", flush=True)
                finds.add(place)
            if time.monotonic() > end:
                break
    print(f"{target}: {seed - int(first_seed) + 1} seeds in {seconds} s, {len(finds)} distinct finds")


if __name__ == "__main__":
    main(*sys.argv[1:])
