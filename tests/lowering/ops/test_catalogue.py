"""A declaration that the catalogue does not import would be missing from a stored program's reader."""

import ast
import importlib
import inspect
from pathlib import Path

from onnx2cann.lowering import ops
from onnx2cann.lowering.ops import catalogue


def modules_under_ops():
    root = Path(ops.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        yield ".".join((ops.__name__, *parts)).removesuffix(".__init__")


def test_the_catalogue_lists_every_module_that_declares_a_function():
    for name in modules_under_ops():
        importlib.import_module(name)
    declaring = {api.op.__module__ for api in catalogue.all_apis().values()} & set(modules_under_ops())

    imports = [node for node in ast.parse(inspect.getsource(catalogue)).body if isinstance(node, ast.ImportFrom)]
    listed = {f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    assert f"{ops.__name__}.convolution" in declaring
    assert declaring - listed == set()
