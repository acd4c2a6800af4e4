"""The PyTorch modules that nodes came from. The dynamo exporter keeps them in metadata, and names nodes node_Conv_7."""

import re

import onnx

_SCOPES_KEY = "pkg.torch.onnx.name_scopes"


def module_path(node: onnx.NodeProto) -> tuple[str, ...]:
    """Returns the modules around a node, outermost first.

    "['', 'encoder.0', 'encoder.0.2', 'relu']" -> ("encoder.0", "encoder.0.2"): the list starts with the model, which
    has no name, and ends with the operator.
    """
    for entry in node.metadata_props:
        if entry.key == _SCOPES_KEY and isinstance(entry.value, str):  # invalid UTF-8 arrives as bytes
            scopes = re.findall(r"'([^']*)'", entry.value)
            return tuple(name for name in scopes[:-1] if name)
    return ()
