"""Finds the ONNX nodes and tensors behind the name of a node of the .om."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx

from onnx2cann.passes.read.parse import names_read, node_names

MAX_NAME_LENGTH = 2048
_EXPANDED = "PartitionedCall_"  # ATC's parser gives `PartitionedCall_<node><suffix>_<counter>` to a node's parts
_COUNTER = re.compile(r"_\d+")
_EXPORTED_PART = re.compile(r"_[A-Z][A-Za-z]{0,40}(_?\d{1,6})?")  # `export` calls a node's parts `<node>/<Op>`


class Members(NamedTuple):
    nodes: list[str]  # in the graph's order
    is_part: bool  # whether it may compute only a part of the last one


class _Reading(NamedTuple):
    """One way to read the start of a name. The best sorts first."""

    unexplained: int  # characters
    piece_count: int
    pieces: tuple[tuple[str, bool], ...]  # each a node, and whether only a part of it is meant


class NodeIndex:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = dict(zip(node_names(graph.node), graph.node))
        self.positions = {name: position for position, name in enumerate(self.nodes)}
        self.producers = {y: name for name, node in self.nodes.items() for y in node.output if y}
        self.readers: dict[str, set[str]] = defaultdict(set)
        for name, node in self.nodes.items():
            for x in names_read(node):
                self.readers[x].add(name)
        self._outputs = {output.name for output in graph.output}
        spellings = Counter(map(_as_in_a_file_name, self.nodes))
        self._by_spelling = {text: name for name in self.nodes if spellings[text := _as_in_a_file_name(name)] == 1}
        self._lengths = sorted(set(map(len, self._by_spelling)))

    def members(self, name: str) -> Members | None:
        """Splits a name into the nodes' names that ATC has joined. Returns None unless all of it is explained."""
        if name in self.nodes and self._by_spelling.get(_as_in_a_file_name(name)) == name:
            return Members([name], is_part=False)
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            return None
        text, best = _as_in_a_file_name(name), {0: _Reading(0, 0, ())}
        for start in range(len(text)):
            if (before := best.get(start)) is None:
                continue
            for node, end, unexplained in self._pieces_at(text, start):
                pieces = (*before.pieces, (node, unexplained > 0))
                reading = _Reading(before.unexplained + unexplained, before.piece_count + 1, pieces)
                best[end] = min(reading, best.get(end, reading))
        if len(text) not in best:
            return None
        pieces = best[len(text)].pieces
        nodes = sorted({node for node, _ in pieces}, key=self.positions.__getitem__)
        return Members(nodes, is_part=(nodes[-1], True) in pieces)

    def results(self, nodes: Sequence[str]) -> list[str]:
        """Returns the tensors that leave a group of nodes."""
        outputs = (y for name in nodes for y in self.nodes[name].output if y)
        return [y for y in outputs if y in self._outputs or not self.readers[y].issubset(nodes)]

    def _pieces_at(self, text: str, start: int) -> Iterator[tuple[str, int, int]]:
        """Yields each node that may be named here, where its piece ends, and the length of the piece's suffix."""
        for node, end in self._names_at(text, start):
            yield node, end, 0
            if suffix := _EXPORTED_PART.match(text, end):  # the next name may have run into it
                stops = range(end + 2, suffix.end() + 1)
                yield from ((node, stop, stop - end) for stop in stops if _EXPORTED_PART.fullmatch(text, end, stop))
        if text.startswith(_EXPANDED, start):
            for node, end in self._names_at(text, start + len(_EXPANDED)):
                if not text[end : end + 1].isdigit():
                    yield from ((node, counter.end(), counter.end() - end) for counter in _COUNTER.finditer(text, end))

    def _names_at(self, text: str, start: int) -> Iterator[tuple[str, int]]:
        for length in self._lengths:
            if start + length <= len(text) and (node := self._by_spelling.get(text[start : start + length])):
                yield node, start + length


def _as_in_a_file_name(name: str) -> str:
    return re.sub(r"[ ./\\]", "_", name)
