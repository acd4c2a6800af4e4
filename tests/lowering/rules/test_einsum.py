import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnx2cann
from tests.support import (
    assert_close,
    assert_matches_onnxruntime,
    calls_of,
    names,
    node_model,
    parse_model,
    random_array,
)


def einsum(equation, shapes):
    arrays = [random_array(shape, seed=seed) for seed, shape in enumerate(shapes)]
    return node_model("Einsum", arrays, equation=equation)


@pytest.mark.parametrize(
    ("equation", "shapes", "products"),
    [
        ("bij, bjk -> bik", [(2, 3, 4), (2, 4, 5)], 1),
        ("bmchw,bnmc->bmhwn", [(1, 2, 3, 4, 4), (1, 5, 2, 3)], 1),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 5)], 1),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)], 1),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)], 2),
        ("i,i", [(5,), (5,)], 1),
        ("j,i", [(2,), (3,)], 0),
        ("ba", [(2, 3)], 0),
        ("...ii->...i", [(2, 3, 3)], 0),
        ("ij->i", [(3, 4)], 0),
        ("->", [()], 0),
    ],
)
def test_equations_match_onnxruntime(equation, shapes, products):
    assert names(assert_matches_onnxruntime(*einsum(equation, shapes))).count("aclnnMatmul") == products


@given(st.data(), st.lists(st.text("abcd", max_size=4), min_size=1, max_size=3))
def test_any_equation_matches_numpy(data, subscripts):
    labels = data.draw(st.permutations(sorted(set("".join(subscripts)))))
    equation = ",".join(subscripts) + "->" + "".join(labels[: data.draw(st.integers(0, 4))])
    shapes = [[{"a": 2, "b": 3, "c": 1, "d": 4}[label] for label in text] for text in subscripts]
    model, feeds = node_model("Einsum", [random_array(s, np.int8).astype("f") for s in shapes], equation=equation)
    program = onnx2cann.compile(model)
    calls_of(program)
    assert_close(program.run(feeds)["y0"], np.asarray(np.einsum(equation, *feeds.values())))


@pytest.mark.parametrize(
    ("equation", "reason"),
    [
        ("ij,jk", "2 operands"),
        ("ijk", "rank 2"),
        ("i.j", "rank 2"),
        ("ii", "both 2 and 3"),
        ("ij->ik", "no operand has"),
        ("ij->ii", "repeats a label"),
    ],
)
def test_a_malformed_equation_is_refused(equation, reason):
    with pytest.raises(onnx2cann.Error, match=reason):
        onnx2cann.compile(einsum(equation, [(2, 3)])[0])


def with_selected_rows(body):
    return parse_model(
        f"g (float[4,3] x, float[4,3] z, bool[4] keep) => (y) {{ s = Compress<axis=0>(z, keep) {body} }}"
    )


def selection(count):
    return {"x": random_array((4, 3)), "z": random_array((4, 3), seed=1), "keep": np.arange(4) < count}


@pytest.mark.parametrize("operands", ["x, s", "s, x"])
def test_a_run_time_length_broadcasts_if_it_is_one_and_must_otherwise_match(operands):
    model = with_selected_rows(f'y = Einsum<equation="ij,ij->ij">({operands})')
    assert_matches_onnxruntime(model, selection(1))
    assert_matches_onnxruntime(model, selection(4))
    with pytest.raises(onnx2cann.Error, match="a length of 2 does not broadcast"):
        onnx2cann.compile(model).run(selection(2))


def test_a_diagonal_can_have_a_run_time_length():
    model = with_selected_rows('p = Einsum<equation="ik,jk->ij">(s, s)  y = Einsum<equation="ii->i">(p)')
    assert_matches_onnxruntime(model, selection(3))
