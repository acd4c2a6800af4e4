"""The report's page in Chromium, its view in a notebook, and its pickle."""

import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import onnx2cann
from onnx2cann.compiler.tasks.drawing import colour
from tests.support import parse_model, random_array

ODD_NAME = "=<img src=x onerror=alert(1)>"
RED = "#ff1f1f"


@pytest.fixture(scope="module")
def show(open_page, tmp_path_factory):
    def open_report(report):
        path = tmp_path_factory.mktemp("page") / "report.html"
        report.save_html(path)
        return open_page(path, viewport={"width": 1024, "height": 700})

    return open_report


def judged_as_a_board(folder, model, samples, **options):
    """`samples` has, by name, the input and the board's outputs."""
    for name in ("inputs", "board"):
        (folder / name).mkdir()
    for name, (x, *outputs) in samples.items():
        np.save(folder / f"inputs/{name}.npy", x)
        for index, y in enumerate(outputs):
            np.save(folder / f"board/{name}_{index}.npy", y)
    return onnx2cann.compare(parse_model(model), folder / "inputs", against=folder / "board", **options)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rings(picture):
    """Returns the left, top, right and bottom of each ring on the compiled side, as shares of the picture."""
    return picture.locator(".whole svg").last.evaluate("""svg => [...svg.querySelectorAll('.ring .line')].map(ring => {
        const r = ring.getBBox(), {width, height} = svg.viewBox.baseVal;
        return [r.x / width, r.y / height, (r.x + r.width) / width, (r.y + r.height) / height]; })""")


def red_pixels(locator, path):
    locator.screenshot(path=path)
    return int((np.asarray(Image.open(path).convert("RGB")) == (255, 31, 31)).all(-1).sum())


@pytest.fixture(scope="module")
def drifting(show):
    """Forty layers that each only round, and together are off by more than is allowed."""
    steps = " ".join(f"x{i + 1} = Mul(x{i}, x0)" for i in range(40))
    model = parse_model(f"g (float[64] x0) => (x40) {{ {steps} }}")
    model.graph.node[0].name = ODD_NAME
    x = np.random.default_rng(0).uniform(0.95, 1.05, 64).astype(np.float32)
    report = onnx2cann.compare(model, x, precision="fp16", tolerance=0.002)
    return SimpleNamespace(report=report, page=show(report))


def test_a_failure_with_no_layer_to_blame_shows_the_worst_layers_and_the_next_step(drifting):
    page, content = drifting.page, drifting.report.to_dict()
    assert content["status"] == "fail" and content["first_wrong_layer"] is None
    assert "No single layer is to blame" in page.inner_text("header")
    worst = sorted(content["layers"], key=lambda layer: -layer["own_error"])[:5]
    assert texts(page, "#worst-layers a") == [layer["node"] for layer in worst]
    assert page.inner_text("#next pre") == content["next_step"]["command"]
    assert page.inner_text("#next pre").startswith("onnx2cann tune ")
    command = page.locator("#next pre").bounding_box()
    assert command["y"] + command["height"] < 700
    assert texts(page, "h2") == ["Evidence", "Layers"]


def test_the_layers_sort_under_a_header_that_stays_and_names_stay_text(drifting, tmp_path):
    page = drifting.page
    assert ODD_NAME in page.inner_text("#layers")
    drifting.report.save_csv(tmp_path / "layers.csv")
    assert (tmp_path / "layers.csv").read_text().splitlines()[1].startswith(f"'{ODD_NAME},")
    page.click("#layers >> text=Own error")
    errors = page.eval_on_selector_all("#layers td:nth-child(5)", "cells => cells.map(cell => +cell.dataset.value)")
    assert errors == sorted(errors, reverse=True) and len(set(errors)) > 30
    page.locator("#layers tbody tr").last.scroll_into_view_if_needed()
    header, first = (page.locator(f"#layers {cell}").first.bounding_box()["y"] for cell in ("th", "td"))
    assert first < header and 0 <= header < 700


def test_a_notebook_shows_the_page_and_keeps_its_own_styles(drifting, open_page, tmp_path):
    styles = "[document.body, document.querySelector('h1')].map(x => getComputedStyle(x)).map(s => s.font + s.margin)"
    notebook = "<!doctype html><meta charset=utf-8><h1>A notebook</h1>"
    (tmp_path / "empty.html").write_text(notebook)
    (tmp_path / "notebook.html").write_text(notebook + drifting.report._repr_html_())
    page = open_page(tmp_path / "notebook.html")
    assert page.evaluate(styles) == open_page(tmp_path / "empty.html").evaluate(styles)
    frame = page.frame_locator("iframe")
    frame.locator("#worst-layers a").first.click()
    assert frame.locator("tr:target").count() == 1 and frame.locator("h1").inner_text().startswith("FAIL")
    assert repr(drifting.report).startswith("<Report FAIL: ") and len(repr(drifting.report)) < 160


def test_a_pass_says_why_a_large_error_in_a_layer_is_harmless(show):
    model = parse_model("""g (float[8] x) => (y) <float k = {20}, float one = {1}> {
        a = Mul(x, k)  [large] e = Exp(a)  s = Add(e, one)  y = Reciprocal(s) }""")
    page = show(onnx2cann.compare(model, np.linspace(-1, 1, 8, dtype=np.float32), precision="fp16"))
    assert page.inner_text("h1").startswith("PASS")
    summary = page.inner_text("#layers-summary")
    assert "leave float16's range" in summary and "no fault: the verdict rests on the final values" in summary


def square_masks(changed=0):
    logits = np.full((1, 2, 128, 128), 1, np.float32)
    logits[0, 1] = -1
    logits[0, 1, 32:96, 32:96] = 3
    damaged = logits.copy()
    rows, columns = np.divmod(np.arange(changed), 64)
    damaged[0, 1, 32 + rows, 32 + columns] = -1
    return logits, damaged


@pytest.fixture(scope="module")
def masks(show, tmp_path_factory):
    """The sample with the fewest changed pixels has the largest error in a second output, though within its limit."""
    folder, samples = tmp_path_factory.mktemp("masks"), {}
    (folder / "labels").mkdir()
    for name, changed, factor in (("a", 2, 1.028), ("b", 200, 1), ("c", 362, 1), *((f"d{i}", 0, 1) for i in range(57))):
        logits, damaged = square_masks(changed)
        samples[name] = logits, damaged, logits.max((0, 2, 3)) * np.float32(factor)
        Image.fromarray(logits[0].argmax(0).astype(np.uint8)).save(folder / f"labels/{name}.png")
    model = """g (float[1,2,128,128] x) => (y, peaks) {
        y = Identity(x)  axes = Constant<value_ints = [0, 2, 3]>()  peaks = ReduceMax<keepdims = 0>(x, axes) }"""
    report = judged_as_a_board(folder, model, samples, task="segmentation", labels=folder / "labels")
    return SimpleNamespace(report=report, page=show(report), folder=folder)


def test_the_worst_sample_is_the_one_whose_masks_changed_most(masks):
    assert [text[0] for text in texts(masks.page, ".picture summary code")] == ["c", "b", "a"]
    assert texts(masks.page, "#samples td code")[:3] == ["c.npy", "b.npy", "a.npy"]


def test_two_changed_pixels_are_ringed_and_enlarged(masks, tmp_path):
    picture = masks.page.locator(".picture").last
    picture.locator("summary").click()
    [(left, top, right, bottom)] = np.multiply(rings(picture), 128)
    assert 29 < left < 32 and 34 < right < 37 and 29 < top < 32 and 33 < bottom < 36
    assert picture.locator(".close-ups figcaption").inner_text() == "1. 2 pixels changed"
    whole = red_pixels(picture.locator(".whole svg").last, tmp_path / "whole.png")
    theirs, ours = (red_pixels(svg, tmp_path / "close.png") for svg in picture.locator(".close-ups svg").all())
    assert ours - theirs > 3 * whole > 0


def test_the_evidence_has_every_sample_and_the_labelled_classes(masks):
    page = masks.page
    assert texts(page, "h2") == ["Evidence", "Pictures"] and page.locator("#samples tbody tr").count() == 60
    row = page.locator("#labelled tbody tr").nth(2).inner_text().split()
    assert row[:4] == ["class", "1", "1.0000", f"{1 - 564 / (60 * 64 * 64):.4f}"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 1024


def test_a_list_that_is_cut_says_so(show):
    samples = (random_array((4,)) + i for i in range(1001))
    page = show(onnx2cann.compare(parse_model("g (float[4] x) => (y) { y = Neg(x) }"), samples))
    assert page.locator("#samples tbody tr").count() == 1000 and "the first 1000 of 1001" in page.inner_text("main")


def test_a_pickle_needs_neither_the_model_nor_the_samples(masks, tmp_path):
    content = pickle.dumps(masks.report)
    masks.report.save_html(tmp_path / "before.html")
    shutil.rmtree(masks.folder)
    copy = pickle.loads(pickle.dumps(pickle.loads(content)))
    copy.save_html(tmp_path / "after.html")
    assert (tmp_path / "after.html").read_text() == (tmp_path / "before.html").read_text()
    assert (copy.status, copy.passed, copy.to_dict()) == (
        masks.report.status,
        masks.report.passed,
        masks.report.to_dict(),
    )
    assert b"onnx2cann.compiler.compare.run" not in content


def test_a_pickle_keeps_the_layers(drifting, tmp_path):
    drifting.report.save_csv(tmp_path / "before.csv")
    pickle.loads(pickle.dumps(drifting.report)).save_csv(tmp_path / "after.csv")
    assert (tmp_path / "after.csv").read_text() == (tmp_path / "before.csv").read_text() != ""


def test_a_sample_that_has_gone_costs_only_its_picture(tmp_path):
    model = "g (float[1,2,128,128] x) => (y) { y = Identity(x) }"
    report = judged_as_a_board(tmp_path, model, {"a": square_masks()}, task="segmentation")
    shutil.rmtree(tmp_path / "inputs")
    assert "a.npy cannot be shown" in pickle.loads(pickle.dumps(report))._repr_html_()


def test_the_banner_and_the_table_give_an_output_the_same_error(show, tmp_path):
    """Logits that only seem to be masks are held to their norm, and one value is off by far more than that."""
    logits, _ = square_masks()
    logits += random_array(logits.shape) / 10
    board = logits * np.float32(1.23)
    board[0, 1, 40, 40] = 6
    page = show(
        judged_as_a_board(tmp_path, "g (float[1,2,128,128] x) => (y) { y = Identity(x) }", {"a": (logits, board)})
    )
    assert "as a whole is off by 0.23 of its norm, over 0.05" in page.inner_text("h1")
    assert texts(page, "#outputs th")[-1].strip() == "Error as a whole"
    assert [text.strip() for text in texts(page, "#outputs .figure")] == ["0.23 (over 0.05)"]


def test_a_volume_shows_the_slice_with_the_lost_region_and_says_so(show, tmp_path):
    logits = np.zeros((1, 2, 20, 32, 32), np.float32)
    logits[0, 1] = -2
    logits[0, 1, 8:14, 2:12, 2:12] = logits[0, 1, 2:5, 20:26, 24:30] = 2
    board = logits.copy()
    board[0, 1, :6] = -2
    model = "g (float[1,2,20,32,32] x) => (y) { y = Identity(x) }"
    page = show(judged_as_a_board(tmp_path, model, {"ct": (logits, board)}, task="segmentation"))
    assert "slice 3 of the volume's 20" in page.inner_text(".part")
    assert "a region of class 1 is gone" in page.inner_text(".close-ups figcaption")
    np.testing.assert_allclose(np.multiply(rings(page.locator(".picture")), 32), [[24, 20, 30, 26]], atol=0.5)


def test_an_unmatched_box_lies_above_the_others_in_the_image_of_the_batch_that_has_it(show, tmp_path):
    def decoder(outputs):
        return [{"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]} for rows in outputs["y"]]

    rows = np.float32([[[10, 10, 50, 50, 0.9, 0], [10, 10, 30, 30, 0.4, 1], [10, 10, 40, 60, 0.8, 2]]] * 2)
    board = rows.copy()
    board[1, 1, 4] = 0
    model = f"""g (float[2,3,64,64] x) => (y) <float[2,3,6] rows = {{{", ".join(map(str, rows.ravel()))}}}> {{
        y = Identity(rows) }}"""
    page = show(judged_as_a_board(tmp_path, model, {"a": (random_array((2, 3, 64, 64)), board)}, decoder=decoder))
    assert "image 2 of the 2" in page.inner_text(".part")
    strokes = page.eval_on_selector_all("#picture1-1 polygon", "boxes => boxes.map(box => box.getAttribute('stroke'))")
    assert len(strokes) == 3 and strokes.index(RED) == 2
    assert page.locator(".whole svg").first.locator(".label").last.text_content() == "class 1 0.40"
    assert texts(page, ".close-ups figcaption") == ["1. class 1: missed, where onnxruntime scores it 0.40"]
    np.testing.assert_allclose(np.multiply(rings(page.locator(".picture")), 64), [[10, 10, 30, 30]], atol=1)


def test_a_changed_character_is_marked_in_both_strings(show, tmp_path):
    def decoder(outputs):
        return {"text": "车牌<b>" + "08"[int(outputs["y"].sum() < 0)] + "7"}

    x = random_array((1, 1, 8, 32)) ** 2
    model = "g (float[1,1,8,32] x) => (y) { y = Identity(x) }"
    page = show(judged_as_a_board(tmp_path, model, {"a": (x, -x)}, decoder=decoder))
    assert texts(page, ".words") == ["车牌<b>07", "车牌<b>87"] and texts(page, "mark") == ["0", "8"]


def test_a_blemish_in_a_restored_picture_is_ringed(show, tmp_path):
    x = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)
    board = x.copy()
    board[..., 40:44, 10:14] = 2
    model = "g (float[1,3,64,64] x) => (y) { y = Identity(x) }"
    page = show(judged_as_a_board(tmp_path, model, {"a": (x, board)}, task="restoration"))
    np.testing.assert_allclose(np.multiply(rings(page.locator(".picture")), 64), [[10, 40, 14, 44]], atol=4)


def test_a_loss_from_near_ties_is_not_said_to_have_no_cause(show):
    model = parse_model("""g (float[1,1,16,16] x) => (y) {
        p, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, i) }""")
    page = show(onnx2cann.compare(model, 1 + random_array((1, 1, 16, 16)) / 2e4, precision="fp16"))
    assert page.inner_text("h1").startswith("FAIL") and "near ties" in page.inner_text("#layers-summary")


def test_backticks_in_a_name_stay_in_the_notes(show):
    model = parse_model("g (float[8] x) => (y) { y = Relu(x) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "a`b`c"
    assert "'a`b`c'" in show(onnx2cann.compare(model)).inner_text("#notes")


def test_each_of_cocos_classes_has_a_colour_of_its_own():
    assert len({RED, *map(colour, range(80))}) == 81
