"""The graph's page, in Chromium. The tests share one browser tab, and a few files."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.view.formats import render_view
from onnx2cann.compiler.view.text import size_text, time_text
from onnx2cann.models import BUILDERS, segnet, unet
from tests.support import parse_model
from tests.test_public_surface import FORMAT_1

MARKUP = '/down0/</script><b id="x">&"\\'
# Where there is no Chinese font, the long arrows still are wider than letters.
WIDE_NAME = "/down0/" + "卷积层的名字很长" * 2 + "\N{LONG RIGHTWARDS DOUBLE ARROW}" * 10
SIZED = """g (float[N,8] x) => (y) {
    ["/pick/find"] i = NonZero(x)  ["/pick/count"] n = Shape(i)  ["/pick/cast"] f = Cast<to = 1>(n)
    ["/pick/float"] g = Cast<to = 1>(i)  ["/tail/sum"] s = ReduceSum(f)  ["/tail/add"] y = Add(g, s)
}"""
LOOP = """g (float[64] x, int64 n, bool go) => (y) {
    ["loop"] last, all = Loop(n, go, x) <body = b (int64 i, bool c, float[64] v) => (bool d, float[64] w, float[64] t) {
        d = Identity(c)  w = Sin(v)  t = Tanh(w)
    }>
    y = ReduceMax(all)
}"""


def oddly_named_model():
    model = parse_model("g (float[2] x) => (y) { a = Exp(x)  y = Sin(a) }")
    model.graph.node[0].name, model.graph.node[1].name = "two  spaces", "new\nline\N{RIGHT-TO-LEFT OVERRIDE}end"
    return model


def dynamo_model():
    text = "g (float16[2] x) => (y) { [node_a] a = Exp(x)  [node_b] b = Sin(a)  [node_c] y = Mul(b, k) }"
    model = parse_model(text, k=np.array([1, 65504], np.float16))  # a weight to warn of
    for node, scopes in zip(model.graph.node, (["enc", "enc.0"], ["enc", "enc.1"], ["head"])):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", *scopes, "op"]))
    return model


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Writes the pages, and keeps the `describe()` of each."""
    folder = tmp_path_factory.mktemp("pages")
    model = unet(32, 4)
    model.graph.node[1].name, model.graph.node[2].name = MARKUP, WIDE_NAME
    report = onnx2cann.compare(model, precision="fp16").to_dict()
    layers = [layer for layer in report["layers"] if not layer["node"].startswith("/down1/")]
    by_node = {layer["node"]: layer for layer in layers}
    by_node["/head/Conv"]["own_error"], by_node["/up0/Conv"]["own_error"] = "inf", 7.5
    (folder / "errors.json").write_text(json.dumps(report | {"layers": layers}))
    onnx2cann.compile(dynamo_model()).save(folder / "dynamo.cann")
    programs = {
        "unet": onnx2cann.compile(model, "Ascend310P3", "fp16"),
        "errors": onnx2cann.compile(model, precision="fp16"),
        "yolo": onnx2cann.compile(BUILDERS["yolo"](64)),
        "segnet": onnx2cann.compile(segnet(16, 4)),
        "sized": onnx2cann.compile(parse_model(SIZED), dynamic_batch_size=[1, 4096]),
        "dynamo": onnx2cann.load(folder / "dynamo.cann"),
        "loop": onnx2cann.compile(parse_model(LOOP)),
        "names": onnx2cann.compile(oddly_named_model()),
        "old": onnx2cann.load(FORMAT_1),
    }
    for name, program in programs.items():
        errors = folder / "errors.json" if name == "errors" else None
        page = render_view(program._module, f"{name}_of_a_model_with_a_long_name.cann", "html", "aclnn", "", errors)
        (folder / f"{name}.html").write_bytes(page)
    described = {name: program.describe() for name, program in programs.items()}
    return SimpleNamespace(folder=folder, layers=by_node, **described)


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page, complaints = browser.new_page(), []
        page.set_default_timeout(10_000)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or complaints.append(request.url))
        page.on("pageerror", lambda error: complaints.append(error))
        yield page, complaints


@pytest.fixture
def show(tab, files):
    """Opens a page afresh, and fails the test on any error or network request."""
    page, complaints = tab
    complaints.clear()

    def open_file(name, width=1024, height=700, scheme="light"):
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=scheme)
        page.goto((files.folder / f"{name}.html").as_uri())
        return page

    yield open_file
    assert not complaints


def column(page, table, number):
    return [text.split("\n")[0] for text in page.locator(f"{table} td:nth-child({number})").all_inner_texts()]


def found(page, query):
    page.fill("#search", query)
    return page.locator("#nodes button").evaluate_all("buttons => buttons.map(button => button.title)")


def fill_of(page, text):
    return page.locator("#scene g", has_text=text).locator("rect").first.evaluate("rect => rect.style.fill")


def lies_within(inner, outer):
    return all(
        outer[start] <= inner[start] and inner[start] + inner[length] <= outer[start] + outer[length]
        for start, length in (("x", "width"), ("y", "height"))
    )


def is_in_view(page, selector):
    return lies_within(page.locator(selector).first.bounding_box(), page.locator("#graph").bounding_box())


def test_the_page_opens_on_the_costliest_calls_which_sort_and_lead_to_the_graph(show, files):
    page, calls = show("unet"), files.unet["calls"]
    costliest = sorted(range(len(calls)), key=lambda index: -calls[index]["estimate"]["seconds"])
    assert column(page, "#costliest", 1) == list(map(str, costliest[:5]))
    page.click("#costliest .more")
    page.click("#costliest th:has-text('Call') button")
    assert column(page, "#costliest", 2) == sorted((call["op"] for call in calls), key=str.lower)
    page.click("#costliest th:has-text('#') button")
    page.click("#costliest th:has-text('#') button")
    page.click("#costliest tbody tr:nth-child(2)")
    assert "/head/Conv" in page.text_content("#scene .lit") and is_in_view(page, "#scene .lit")
    assert page.inner_text("#details h2") == calls[-2]["op"] == "aclnnConvolution"


def test_the_peak_of_memory_is_marked_with_what_is_live_then(show, files):
    page, peak = show("unet"), files.unet["peak_live_bytes"]
    position = int(re.search(rf"{size_text(peak)} is live during call (\d+)", page.inner_text("#live"))[1])
    assert float(page.get_attribute("#peak", "x1")) == position + 0.5
    sizes = [float(text.removesuffix(" kB")) for text in column(page, "#live", 2)]
    assert sum(sizes) == pytest.approx(peak / 1e3, abs=0.05 * len(sizes))
    assert files.unet["calls"][position]["args"]["out"]["name"] in column(page, "#live", 1)


def test_a_buffer_that_a_loop_fills_leads_to_the_call_that_writes_it(show):
    for selector in ("#live tbody tr:has-text('all')", "#arena rect:has-text('all:')"):
        page = show("loop")
        page.click(selector)
        assert page.inner_text("#details h2") == "aclnnTanh"


def test_the_estimate_says_how_it_counts_a_loop(show):
    assert "counted once" in show("loop").inner_text("#costliest")
    assert "counted once" not in show("sized").inner_text("#costliest")


def test_doubtful_calls_are_listed_and_lead_to_the_graph(show, files):
    page = show("unet")
    unlisted = [call for call in files.unet["calls"] if not call["listed"]]
    assert f"{len(unlisted)} doubtful calls" in page.inner_text("#counts")
    page.click("#doubts summary:has-text('aclnnMaxPool')")
    page.click("#doubts details[open] tbody tr")
    assert "aclnnMaxPool" in page.text_content("#scene .lit") and "Not listed" in page.inner_text("#details")


def test_a_block_s_table_sorts_and_leads_to_a_call(show, files):
    page = show("unet")
    page.click("#scene .block:has-text('down1')")
    calls = [call for call in files.unet["calls"] if call["nodes"][0].startswith("/down1/")]
    assert column(page, "#details", 2) == [call["op"] for call in calls]
    page.click("#details th:has-text('Time') button")
    page.click("#details tbody tr")
    slowest = max(calls, key=lambda call: call["estimate"]["seconds"])
    assert slowest["nodes"][0] in page.text_content("#scene .call.lit")


def test_unmeasured_and_infinite_errors_have_their_own_colours(show, files):
    page = show("errors")
    page.click("#expand")
    assert page.locator("#legend .key").all_inner_texts() == ["0", "7.5e+0", "infinite or NaN", "not measured"]
    assert "unmeasured" in fill_of(page, "/down1/Conv") and "--hot) 100%" in fill_of(page, "/up0/Convf16")
    assert "endless" in fill_of(page, "/head/Convf16")
    for node, text in (("/down1/Conv", "not measured"), ("/up0/Conv", "7.5e+0")):
        page.click(f"#nodes button:text-is('{node}')")
        assert f"Own error {text}" in page.inner_text("#details")
    page.click("#nodes button:text-is('/head/Conv')")
    assert "infinite" in column(page, "#details", 4)
    page.click("#nodes button:text-is('/up2/ConvTranspose')")
    shown = float(re.search(r"Own error (\S+)", page.inner_text("#details"))[1])
    assert shown == pytest.approx(files.layers["/up2/ConvTranspose"]["own_error"], rel=0.05)


def test_each_set_of_shapes_has_its_own_figures(show, files):
    page = show("sized")
    page.click("#nodes button:text-is('/tail/add')")
    arenas = []
    for index, described in enumerate([files.sized, *files.sized["other_shapes"]]):
        page.select_option("#variant", index=index)
        figures, estimate = page.inner_text("#figures"), described["estimate"]
        assert f"{time_text(estimate['seconds'])} call by call, {time_text(estimate['om_seconds'])} as a .om" in figures
        assert "/tail/add" in page.text_content("#scene .lit") and "ACLNN(" in page.inner_text("#details")
        arenas.append(figures.rpartition("arena ")[2])
    assert arenas[0] != arenas[1] == size_text(files.sized["arena_bytes"])
    assert page.locator("#variant option").all_inner_texts() == ["f32[1,8]", "f32[4096,8]"]


def test_host_steps_have_a_key_and_no_price_and_show_through_a_fold(show, files):
    page = show("sized")
    assert "host" in page.locator("#legend .key").all_inner_texts()
    assert column(page, "#waits", 2) == [call["op"] for call in files.sized["calls"] if call["synchronises"]]
    page.click("#scene .call:has-text('host.Write')")
    assert "its time is not estimated" in page.inner_text("#details") and " us" not in page.inner_text("#details")
    assert fill_of(page, "host.Write") == "var(--host)"
    page.click("#collapse")
    assert "1 host step, 2 host waits" in page.text_content("#scene .block.with-host")


def test_run_time_sizes_are_defined_in_the_summary_and_where_they_are_used(show):
    page, definition = show("sized"), "set by aclnnNonzeroV2 of /pick/find; 0 to 8"
    assert column(page, "#sizes", 1) == ["n0"] and column(page, "#sizes", 2) == [definition]
    page.click("#nodes button:text-is('/tail/add')")
    page.click(f"#details tr:has-text('{definition}')")
    assert "/pick/find" in page.text_content("#scene .lit")


def test_the_search_finds_steps_ports_and_tensors_and_says_if_nothing_matches(show, files):
    page = show("unet")
    [x], [y] = files.unet["inputs"], files.unet["outputs"]
    assert "/up2/Conv" in found(page, "transdata") and "/up2/Relu" not in found(page, "transdata")
    assert found(page, x["name"])[0] == f"{x['name']} (input)" and found(page, y["name"])[0] == f"{y['name']} (output)"
    assert found(page, "/up2/Relu_1_output_0") == ["/up2/Conv_1", "/up2/Relu_1", "/up1/ConvTranspose"]  # in place
    assert found(page, "up2/ConvT ") == found(page, "up2/ConvT") != []
    assert found(page, "no such thing") == [] and page.inner_text("#matches") == 'Nothing matches "no such thing"'
    assert page.locator("#scene g:not(.dim)").count() == 0


def test_a_double_click_at_the_bottom_edge_unfolds_that_block_in_place(show):
    page = show("yolo")
    area = page.locator("#graph").bounding_box()
    block = page.locator("#scene .block").nth(3)
    name = block.locator("text").first.text_content()
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] - 8
    page.mouse.move(x, y)
    box = block.bounding_box()
    page.mouse.wheel(box["x"] + box["width"] / 2 - x, box["y"] + 10 - y)
    page.wait_for_function("([x, y]) => document.elementFromPoint(x, y).closest('.block')", arg=[x, y])
    page.mouse.dblclick(x, y)
    assert page.locator(f"#scene .block text:text-is('{name}')").count() == 0
    assert f"/{name.removeprefix('+ ')}/" in page.text_content("#scene .lit")
    assert page.locator("#scene .lit").bounding_box()["y"] == pytest.approx(y - 10, abs=3)


def test_the_panel_starts_at_its_top_and_the_summary_and_the_help_come_back(show):
    page = show("old")
    summary = page.inner_text("#summary")
    page.click("#expand")
    page.click("#costliest tbody tr")
    page.set_viewport_size({"width": 1024, "height": 300})
    assert page.locator("#details").evaluate("panel => { panel.scrollTop = 40; return panel.scrollTop; }") == 40
    page.press("#graph", "ArrowUp")
    assert page.locator("#details").evaluate("panel => panel.scrollTop") == 0
    page.click("#tabs :text('Help')")
    assert "Double-click a block" in page.inner_text("aside")
    page.keyboard.press("Escape")
    assert page.inner_text("#summary:visible") == summary and page.locator("#scene .lit").count() == 0


def test_warnings_stay_in_the_summary(show):
    page = show("dynamo")
    page.click("#costliest tbody tr")
    page.click("#tabs :text('Summary')")
    assert "1 warning" in page.inner_text("#counts") and "65504" in page.inner_text("#warnings:visible")


@pytest.mark.parametrize(("width", "height"), [(1024, 700), (1440, 900)])
def test_fit_shows_all_of_an_expanded_yolo(show, width, height):
    page = show("yolo", width, height)
    page.click("#expand")
    page.click("#fit")
    assert page.locator("#scene .block").count() == 0 and is_in_view(page, "#scene")


def test_expand_all_keeps_the_selection_in_view(show):
    page = show("unet")
    page.click("#nodes button:text-is('/up0/Conv')")
    page.click("#expand")
    assert "/up0/Conv" in page.text_content("#scene .lit") and is_in_view(page, "#scene .lit")


def test_after_back_the_menus_match_the_page(show):
    page = show("sized")
    page.select_option("#colour", "time")
    page.select_option("#variant", index=1)
    page.fill("#search", "find")
    show("dynamo").go_back()
    assert (page.input_value("#colour") == "time") == (" us" in page.inner_text("#legend"))
    assert page.input_value("#variant") in page.text_content("#scene g")
    assert (page.input_value("#search") == "") == (page.locator("#scene .dim").count() == 0)


def test_a_small_window_has_a_header_of_one_line(show):
    page = show("sized")
    assert (
        page.locator("header").bounding_box()["height"] < 45 and page.locator("#graph").bounding_box()["height"] > 480
    )
    assert lies_within(page.locator("#figures").bounding_box(), page.locator("header").bounding_box())
    assert page.evaluate("document.body.scrollWidth") == 1024
    assert show("unet", 700, 900).locator("#graph").bounding_box()["width"] == 700


def test_names_stay_text_and_inside_their_boxes(show):
    page = show("unet", scheme="dark")
    page.click("#costliest .more")
    assert found(page, "</script>")[0] == MARKUP
    page.keyboard.press("Enter")
    assert MARKUP in page.inner_text("#details") and page.locator("#x").count() == 0
    box = page.locator("#scene g", has_text=WIDE_NAME)
    assert lies_within(box.locator("text").nth(1).bounding_box(), box.locator("rect").bounding_box())


@pytest.mark.parametrize("shown", ["two  spaces", r"new\nline\u202eend"])
def test_a_name_with_spaces_or_control_characters_reads_the_same_everywhere(show, shown):
    page = show("names")
    assert shown in page.inner_text("#nodes") and shown in page.inner_text("#costliest")
    assert found(page, shown)[0] == shown
    page.keyboard.press("Enter")
    assert f"From {shown}" in page.inner_text("#details")
    assert page.locator("#scene .lit text").nth(1).evaluate("text => text.getNumberOfChars()") == len(shown)


def test_only_a_drag_that_starts_on_the_graph_pans_it(show):
    page = show("unet")
    area = page.locator("#graph").bounding_box()
    before = page.get_attribute("#scene", "transform")
    for start, pans in (("#costliest p", False), ("#graph", True)):
        page.hover(start)
        page.mouse.down()
        page.mouse.move(area["x"] + 20, area["y"] + 100, steps=5)
        page.mouse.up()
        assert (page.get_attribute("#scene", "transform") != before) == pans


def test_a_dynamo_export_has_blocks_and_names_from_its_modules(show):
    page = show("dynamo")
    assert found(page, "enc.1")[0] == "enc.1: node_b" and "enc.1" in page.text_content("#scene g:has-text('Sin')")
    page.click("#collapse")
    assert page.locator("#scene .block text:first-of-type").all_text_contents() == ["+ enc"]


def test_a_node_without_a_call_says_what_became_of_it(show):
    page = show("errors")
    page.click("#nodes button:text-is('/up0/Concat')")
    assert "This Concat needs no copy" in page.inner_text("#details")


def test_the_keys_search_select_fold_and_zoom(show):
    page = show("errors")
    folded = page.locator("#scene .block").count()
    page.keyboard.press("/")
    page.keyboard.type("up2/ConvT")
    page.keyboard.press("Enter")
    assert page.locator("#scene .block").count() == folded - 1
    assert "/up2/ConvTranspose" in page.text_content("#scene .lit")
    details = page.inner_text("#details")
    assert all(text in details for text in ("TransData", "cores x", "Listed for the A2", "ACLNN(aclnnConvolution)"))

    page.fill("#search", "")
    for key in ("Escape", "ArrowDown"):
        page.keyboard.press(key)
    assert page.locator("#nodes .lit").all_inner_texts() == ["/up2/Conv"]
    page.keyboard.press("Enter")
    assert page.locator("#scene .block").count() == folded
    before = page.get_attribute("#scene", "transform")
    page.keyboard.press("+")
    assert page.get_attribute("#scene", "transform") != before


def test_escape_leaves_the_search_with_a_query_that_matches_the_list(show):
    page = show("unet")
    matches = found(page, "up2/ConvT")
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.id") == "graph"
    assert page.locator("#nodes button").count() == len(matches) and page.input_value("#search") == "up2/ConvT"


def test_the_list_steps_on_from_the_selection_and_zooms_in_on_it(show):
    page = show("unet")
    page.click("#expand")
    page.click("#fit")
    page.click("#nodes button:text-is('/up2/Conv')")
    page.keyboard.press("ArrowDown")
    assert page.locator("#nodes .lit").all_inner_texts() == ["/up2/Relu"]
    assert page.get_attribute("#scene", "transform").endswith("scale(0.7)")


def test_a_folded_block_names_the_call_whose_chain_it_shows(show):
    assert "with aclnnMaxUnpool2d:Contiguous" in show("segnet").text_content("#scene .block:has-text('decoder0')")
