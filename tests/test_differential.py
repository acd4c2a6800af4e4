import pytest

from tests.differential import faults


@pytest.mark.parametrize("first_seed", range(0, 200, 40))
def test_random_graphs_give_onnxruntimes_answers(first_seed):
    assert [fault for seed in range(first_seed, first_seed + 40) for fault in faults(seed)] == []
