"""What the views say of an ONNX node: its name, and what became of it if it has no call of its own."""

from collections import defaultdict
from fnmatch import fnmatchcase

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.rules.catalogue import traits_of
from onnx2cann.passes.fates import Fate, Reason
from onnx2cann.passes.graph import main_origin

_SENTENCES = {
    Reason.CUT_OFF: "is cut off by --out-nodes",
    Reason.DEAD: "is dead: no output depends on it",
    Reason.UNUSED: "is unused: once shapes and constants are known, no output needs its values",
    Reason.CONSTANT: "is a constant, computed at compile time",
    Reason.IDENTITY: "passes on the tensor {} unchanged",
    Reason.DUPLICATE: "is a duplicate of the node {}",
    Reason.FOLDED: "is folded into the node {}",
    Reason.VIEW: "is a view of the tensor {}, and moves no data",
    Reason.EMPTY: "has an empty result",
    Reason.SIZES: "is arithmetic on run-time sizes, which the host keeps",
    Reason.IN_PLACE: "needs no copy: the calls before it write straight into its result",
}
_UNRECORDED = "has no call, and this file does not say why; compile the model again to see"


def node_label(module: Module, name: str) -> str:
    """Returns the node's name, after that of its PyTorch module if the exporter recorded one."""
    path = module.module_paths.get(name)
    return f"{path[-1]}: {name}" if path else name


def matching_nodes(module: Module, text: str) -> set[str]:
    """Returns the nodes whose label holds the text, or whose name or label matches it as a glob."""
    labels = {name: node_label(module, name) for name in module.node_types}
    wanted = {
        name for name, label in labels.items() if text in label or fnmatchcase(name, text) or fnmatchcase(label, text)
    }
    if not wanted:
        raise Error(f"no node's name matches '{text}'", did_you_mean(text, module.node_types))
    return wanted


def own_nodes(module: Module, call: Call) -> tuple[str, ...]:
    """Returns a call's nodes, without the If and Loop nodes that only surround it."""
    own = tuple(name for name in call.nodes if module.node_types.get(name) not in ("If", "Loop"))
    return own or call.nodes[-1:]


def fate_sentences(module: Module, variant: Variant) -> dict[str, str]:
    """Returns, for each node without a call of its own, the rest of a sentence that starts with its name."""
    calls_of: dict[str, set[Call]] = defaultdict(set)
    for call in variant.routine.calls:
        for name in call.nodes:
            calls_of[name].add(call)
    fates = dict(variant.fates)
    for name, fate in variant.fates.items():
        # A node may repeat only a part of another, as two uses of one function do.
        if fate.reason is Reason.DUPLICATE and not calls_of[name] <= calls_of[fate.other]:
            del fates[name]
    duplicates = {name for name, fate in fates.items() if fate.reason is Reason.DUPLICATE}

    owners = set[str]()
    for call in variant.routine.calls:
        own = own_nodes(module, call)
        owners.update(set(call.nodes).difference(own))
        for nodes in call.value_nodes.values() or [own]:
            originals = [name for name in nodes if name not in duplicates]
            owner = main_origin(originals, module.node_types, traits_of)
            owners.add(owner)
            fates.update(dict.fromkeys(originals, Fate(Reason.FOLDED, owner)))
    return {name: _sentence(fates.get(name)) for name in module.node_types if name not in owners}


def _sentence(fate: Fate | None) -> str:
    if fate is None:
        return _UNRECORDED
    if fate.reason is Reason.VIEW and not fate.other:
        return "is a view of an input or of a constant, and moves no data"
    return _SENTENCES[fate.reason].format(fate.other)
