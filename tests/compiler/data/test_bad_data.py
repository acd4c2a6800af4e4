"""Pictures, arrays and typed text as people really have them."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.support import parse_model

GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5
X = np.broadcast_to(GREY / np.float32(255), (1, 3, 6, 8))


@pytest.fixture(autouse=True)
def model_file(cli):
    model = parse_model('g (float[N,3,6,8] x) => (y) { ["a"] t = Neg(x)  ["b"] y = Neg(t) }')
    model.graph.input[0].name = model.graph.node[0].input[0] = "input:0"
    onnx.save(model, "m.onnx")


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif)


READABLE = {
    "grey.png": Image.fromarray(GREY).save,
    "palette.png": Image.fromarray(GREY).convert("P").save,
    "palette.gif": Image.fromarray(GREY).convert("P").save,
    "rgba.png": Image.fromarray(GREY).convert("RGBA").save,
    "grey with alpha.png": Image.fromarray(GREY).convert("LA").save,
    "16 bits.png": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "16 bits.tif": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "cmyk.tif": Image.fromarray(GREY).convert("RGB").convert("CMYK").save,
    "exif.png": rotated,
    "UPPER.BMP": Image.fromarray(GREY).save,
    "png by another name.jpg": lambda path: Image.fromarray(GREY).save(path, "PNG"),
    "float64.npy": lambda path: np.save(path, X.astype(np.float64)),
    "big-endian.npy": lambda path: np.save(path, X.astype(">f4")),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "no batch.npy": lambda path: np.save(path, X[0]),
    "one array.npz": lambda path: np.savez_compressed(path, anything=X),
    "raw.BIN": X.tofile,
}
UNREADABLE = {
    "missing.png": (lambda path: None, "No such file"),
    "empty.jpg": (lambda path: Path(path).touch(), "cannot read the picture"),
    "cut short.png": (lambda path: Path(path).write_bytes(b"\x89PNG\r\n\x1a\n\0\0"), "cannot read the picture"),
    "channels last.npy": (lambda path: np.save(path, X.transpose(0, 2, 3, 1)), "channels last"),
    "other size.npy": (lambda path: np.save(path, X[..., :4]), "[1, 3, 6, 4]"),
    "objects.npy": (lambda path: np.save(path, np.array([{}])), "plain numbers"),
    "pickle.npy": (lambda path: Path(path).write_bytes(pickle.dumps(X)), "plain numbers"),
    "strings.npy": (lambda path: np.save(path, np.full(X.shape, "a")), "do not fit float32"),
    "complex.npy": (lambda path: np.save(path, X * 1j), "do not fit float32"),
    "empty.npy": (lambda path: Path(path).touch(), "cannot read"),
    "two arrays.npz": (lambda path: np.savez(path, a=X, b=X), "no 'input:0'"),
    "float16.bin": (X.astype(np.float16).tofile, "holds 288 bytes"),
    "x.pkl": (lambda path: Path(path).write_bytes(pickle.dumps(X)), "unknown kind"),
}


def run(cli, file, *flags):
    return cli("run", "m.onnx", "--input", file, "-o", "out", *(flags or ("--input-shape", "input:0:1,3,6,8")))


@pytest.mark.parametrize("file", READABLE)
def test_every_form_of_one_picture_gives_the_same_input(cli, file):
    READABLE[file](file)
    assert run(cli, f"input:0={file}").status == 0
    np.testing.assert_allclose(np.load("out/y.npy"), X, atol=1e-6)


@pytest.mark.parametrize("file", UNREADABLE)
def test_an_unreadable_input_is_named_with_its_cause(cli, file):
    write, cause = UNREADABLE[file]
    write(file)
    result = run(cli, file)
    assert result.status == 2 and file in result.err and cause in result.err and not Path("out").exists()


def test_stray_files_in_a_folder_are_passed_over(cli):
    Path("photos/labels").mkdir(parents=True)
    Path("photos/old.png").mkdir()
    for name in ("Thumbs.db", ".DS_Store", "._a.png", "classes.txt"):
        Path("photos", name).write_text("not a picture")
    for name in ("a.png", "B.JPG"):
        Image.fromarray(GREY).save(f"photos/{name}")
    assert cli("compare", "m.onnx", "--input-shape", "1,3,6,8", "--input", "photos", "--json", "r.json").status == 0
    report = json.loads(Path("r.json").read_text())
    assert sorted(sample["name"] for sample in report["samples"]) == ["B.JPG", "a.png"] and not report["skipped"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--input-shape", "1x3x6x8"),
        ("--input-shape", "1\u00d73\u00d76\u00d78"),
        ("--input-shape", " input:0 : 1, 3, 6, 8 ; "),
        ("--input_shape", "input\uff1a0\uff1a\uff11\uff0c3\uff0c6\u30018"),
        ("--input-shape=input:0:[1,3,6,8]", "--soc", "ascend310p3"),
        ("--input-shape", "1 3 6 8", "--soc_version", " 910B4 ", "--precision", "Origin"),
    ],
)
def test_flags_as_people_type_them(cli, flags):
    np.save("x.npy", X)
    assert run(cli, "x.npy", *flags).status == 0
    np.testing.assert_array_equal(np.load("out/y.npy"), X)


@pytest.mark.parametrize(
    ("flag", "text", "answer"),
    [
        ("--soc", "Acsend310P3", "did you mean 'Ascend310P3'"),
        ("--precision", "fp61", "did you mean 'fp16'"),
        ("--input-shape", "input:1,3,6,8", "did you mean 'input:0'"),
        ("--input-shape", "1,3,6.5,8", "not a list of sizes"),
        ("--input-shape", "1,3,8,6", "does not fit"),
        ("--out-nodes", "c", "no node or tensor 'c'"),
        ("--max-dim", "0", "positive whole number"),
        ("--keep-dtype", "missing.txt", "cannot read missing.txt"),
    ],
)
def test_a_slip_in_a_flag_is_explained(cli, flag, text, answer):
    result = cli("compile", "m.onnx", flag, text, *["--input-shape", "1,3,6,8"] * (flag != "--input-shape"))
    assert result.status == 2 and answer in result.err


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfa\r\nb\r\n", b"\n a \n\n\tb\n\n", "a\r\nb".encode("utf-16"), b"a\rb\r", b"OpType::Neg"],
)
def test_keep_lists_as_editors_save_them(cli, content):
    Path("keep.txt").write_bytes(content)
    result = cli("inspect", "m.onnx", "--input-shape", "1,3,6,8", "--precision", "fp16", "--keep-dtype", "keep.txt")
    assert result.status == 0 and "aclnnNeg" in result.out and "f16[" not in result.out
