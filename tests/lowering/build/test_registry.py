import importlib
import pkgutil

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.lowering import rules
from onnx2cann.lowering.build import registry
from onnx2cann.lowering.build.registry import workaround_for
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.rules import catalogue
from onnx2cann.passes import fusions
from onnx2cann.passes.fusions.fuse import REWRITES
from onnx2cann.passes.fusions.rewrite import Rewrite
from onnx2cann.plugin import Decline, Traits, lowers
from tests.support import calls_of, names, parse_model

RELU = parse_model("g (float[4] x) => (y) { y = Relu(x) }")


@pytest.fixture
def scratch_registry(monkeypatch):
    monkeypatch.setattr(registry, "_RULES", dict(registry._RULES))
    monkeypatch.setattr(registry, "_TRAITS", dict(registry._TRAITS))
    yield
    registry.traits_of.cache_clear()


def modules_under(package):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(module.name) for module in found]


def test_every_module_with_a_rule_is_listed():
    modules_under(rules)
    registering = {rule.function.__module__ for some in catalogue.all_rules().values() for rule in some}
    registering |= {function.__module__ for api in all_apis().values() if (function := workaround_for(api.op))}
    assert registering == {module.__name__ for module in catalogue.MODULES}


def test_every_rewrite_is_listed():
    defined = {item for module in modules_under(fusions) for item in vars(module).values() if isinstance(item, Rewrite)}
    assert defined == set(REWRITES)


def test_no_order_of_built_in_rules_is_left_to_the_imports():
    for op, some in catalogue.all_rules().items():
        assert len({rule.priority for rule in some}) == len(some), op


@pytest.mark.parametrize(("priority", "call"), [(1, "aclnnAbs"), (0, "aclnnAbs"), (-1, "aclnnRelu")])
def test_a_plugins_rule_has_its_priority_even_after_a_compile(scratch_registry, priority, call):
    onnx2cann.compile(RELU)
    lowers("Relu", priority=priority)(lambda b, x: b.lower("Abs", x))
    assert names(calls_of(onnx2cann.compile(RELU))) == [call]


def test_the_built_in_rule_serves_where_a_plugins_declines(scratch_registry):
    @lowers("Relu")
    def never(b, x):
        raise Decline("not for this shape")

    assert names(calls_of(onnx2cann.compile(RELU))) == ["aclnnRelu"]


@pytest.mark.parametrize(("traits", "want"), [(None, 4096), (Traits(coordinate_inputs=(0,)), 4097)])
def test_a_plugin_states_its_operators_traits(scratch_registry, traits, want):
    lowers("own::Magnitude", traits=traits)(lambda b, x: b.lower("Abs", x))
    text = '<ir_version: 10, opset_import: ["" : 18, "own" : 1]> g (float[1] x) => (y) { y = own.Magnitude(x) }'
    program = onnx2cann.compile(onnx.parser.parse_model(text), precision="fp16")
    assert program.run({"x": np.float32([-4097])})["y"] == want
