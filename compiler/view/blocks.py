"""Groups calls into the blocks that the page folds."""

from collections import Counter
from collections.abc import Sequence

from onnx2cann.compiler.module import Module
from onnx2cann.compiler.view.diagram import Box
from onnx2cann.lowering.routine import Call

_MANY_CALLS = 3


def blocks_of(module: Module, calls: Sequence[Call]) -> list[str]:
    """Returns each call's block: the first module in its node's path, below those that all calls share.

    /model/down.1/Conv is in the block down.1. Outside any module, a node of many calls is a block by itself, and other
    calls have the block "".
    """
    paths = [_path(module, call) for call in calls]
    shared = _common_length([path for path in paths if path])
    call_counts = Counter(name for call in calls for name in call.nodes)

    def block(call: Call, path: Sequence[str]) -> str:
        if len(path) > shared:
            return path[shared]
        node = module.main_node(call)
        return node if call_counts[node] >= _MANY_CALLS else ""

    return list(map(block, calls, paths))


def _path(module: Module, call: Call) -> Sequence[str]:
    for name in reversed(call.nodes):
        if name in module.module_paths:
            return module.module_paths[name]
    if not call.nodes or module.module_paths:
        return []
    *folders, _ = call.nodes[-1].strip("/").split("/")
    return folders


def _common_length(paths: Sequence[Sequence[str]]) -> int:
    """Returns the number of leading modules that all the paths share."""
    length = 0
    for names in zip(*paths):
        if len(set(names)) > 1:
            break
        length += 1
    return length


def block_by_block(boxes: Sequence[Box], blocks: Sequence[str]) -> list[int]:
    """Orders the boxes so that each block stays together where it can, even if the exporter interleaved them."""
    import networkx

    last_box = {block: index for index, block in enumerate(blocks) if block}

    def priority(index: int) -> tuple[int, int]:
        return last_box.get(blocks[index], index), index

    graph = networkx.DiGraph({index: list(box.sources) for index, box in enumerate(boxes)}).reverse()
    return list(networkx.lexicographical_topological_sort(graph, priority))
