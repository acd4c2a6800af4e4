import numpy as np
import pytest

import onnx2cann
from onnx2cann.models import segnet
from onnx2cann.models.scene import scene_for
from tests.fuzz import with_header
from tests.support import node_model

MODEL = segnet(16, 4)


@pytest.fixture
def saved(tmp_path):
    onnx2cann.compile(MODEL).save(tmp_path / "m.cann")
    return tmp_path / "m.cann"


def test_a_saved_program_loads_whole_and_always_has_the_same_bytes(saved, tmp_path):
    program, loaded = onnx2cann.compile(MODEL), onnx2cann.load(saved)
    assert loaded.describe() == program.describe()
    np.testing.assert_array_equal(loaded.run(scene_for(MODEL))["logits"], program.run(scene_for(MODEL))["logits"])
    for again in (program, loaded):
        again.save(tmp_path / "again.cann")
        assert (tmp_path / "again.cann").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b[:-100], "checksum"),
        (lambda b: b[:-99] + bytes([b[-99] ^ 1]) + b[-98:], "checksum"),
        (lambda b: b[:8] + b"\x63" + b[9:], "upgrade onnx2cann"),
        (lambda b: b"", "not a .cann file"),
    ],
)
def test_a_damaged_file_is_refused(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(onnx2cann.Error, match=message):
        onnx2cann.load(saved)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda v: v.update(arena_bytes=64), "outside the arena"),
        (lambda v: v.update(offsets=[[number, 0] for number, _ in v["offsets"]]), "overwritten"),
        (lambda v: v["calls"][0]["args"][0].__setitem__(3, 10**6), "does not fit"),
        (lambda v: v["calls"][0]["args"].__setitem__(3, [0, 0]), "161002"),
        (lambda v: v["calls"][0].update(op="system"), "unknown"),
        (lambda v: v["calls"].pop(0), "not yet written"),
    ],
)
def test_an_edited_file_is_refused_even_with_a_good_checksum(saved, edit, message):
    saved.write_bytes(with_header(saved.read_bytes(), lambda header: edit(header["variants"][0])))
    with pytest.raises(onnx2cann.Error, match=message):
        onnx2cann.load(saved)


@pytest.mark.parametrize("device", ["sim", "host"])
def test_a_forged_bound_cannot_take_a_run_outside_its_memory(tmp_path, device):
    def drop_the_guards(header):
        variant = header["variants"][0]
        variant["calls"] = [call for call in variant["calls"] if call["op"] != "host.Require"]
        next(size for size in variant["sizes"] if size[2] == "min")[2] = "max"

    model, feeds = node_model("Expand", [np.ones(1, np.float32), [10**6]])
    onnx2cann.compile(model, max_dim=8).save(path := tmp_path / "m.cann")
    path.write_bytes(with_header(path.read_bytes(), drop_the_guards))
    with pytest.raises(onnx2cann.Error, match="does not fit the memory that was planned"):
        onnx2cann.load(path).run(feeds, device)


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    def interrupted(weights):
        yield b"half"
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr("onnx2cann.compiler.store.write.weight_chunks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        onnx2cann.compile(MODEL).save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
