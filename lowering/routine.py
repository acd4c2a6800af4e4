"""The program IR: aclnn calls in order, for one set of input shapes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import run_time_sizes
from onnx2cann.lowering.ir.sizes import Symbol, symbols_of
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.host import Block, End, While


@dataclass(eq=False)
class Call:
    """An operator with its arguments, and where in the model it came from."""

    op: Op
    nodes: tuple[str, ...]  # the ONNX nodes that it came from
    values: dict[str, Tensor] = field(default_factory=dict)  # the ONNX tensors that it completes
    note: str = ""  # why it was lowered this way, where there was a choice
    value_nodes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each value, if it merges several layers

    @property
    def name(self) -> str:
        return self.op.api.name

    def nodes_of(self, value: str) -> tuple[str, ...]:
        """Returns the ONNX nodes behind one of its `values`."""
        return self.value_nodes.get(value, self.nodes)


@dataclass(eq=False)
class Routine:
    """A list of calls. Each input and output is the whole of its own buffer.

    An If or a While guards the calls up to its End, and these form a block.
    """

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    calls: list[Call]

    def tensors(self) -> Iterator[Tensor]:
        yield from self.inputs.values()
        for call in self.calls:
            yield from call.op.inputs
            yield from call.op.outputs
        yield from self.outputs.values()

    def buffers(self, storage: Storage | None = None) -> list[Buffer]:
        """Returns the buffers in that storage, or all of them, in order of first use."""
        every = dict.fromkeys(tensor.buffer for tensor in self.tensors())
        return [buffer for buffer in every if storage is None or buffer.storage == storage]

    def symbols(self) -> list[Symbol]:
        """Returns the symbols of the run-time sizes, each after those that it is computed from."""
        sizes = [size for tensor in self.outputs.values() for size in tensor.sizes]
        for call in self.calls:
            sizes += run_time_sizes(call.op)
            for tensor in call.values.values():
                sizes += tensor.sizes
        return symbols_of(sizes)

    def blocks(self) -> dict[int, int]:
        """Maps the position of each If and While to that of its End. Inner blocks come first."""
        ends, unclosed = {}, []
        for number, call in enumerate(self.calls):
            if isinstance(call.op, Block):
                unclosed.append(number)
            elif isinstance(call.op, End):
                ends[unclosed.pop()] = number
        if unclosed:
            raise ValueError("an If or a While has no End")
        return ends

    def loops(self) -> dict[int, int]:
        """Maps the position of each While to that of its End."""
        return {start: end for start, end in self.blocks().items() if isinstance(self.calls[start].op, While)}

    def depths(self) -> list[int]:
        """Returns the number of blocks in which each call lies."""
        depths = [0] * len(self.calls)
        for start, end in self.blocks().items():
            for number in range(start + 1, end):
                depths[number] += 1
        return depths

    def last_reads(self) -> dict[Buffer, Call]:
        """Returns the call after which each buffer is dead.

        A buffer that is written before a loop and read inside it lives to the loop's End.
        """
        last = {x.buffer: number for number, call in enumerate(self.calls) for x in call.op.inputs}
        for start, end in self.loops().items():
            written_before = {y.buffer for call in self.calls[:start] for y in call.op.outputs}
            for buffer in written_before:
                if start < last.get(buffer, 0) < end:
                    last[buffer] = end
        return {buffer: self.calls[number] for buffer, number in last.items()}

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> None:
        for call in self.calls:
            call.op = call.op.map_tensors(change)
            call.values = {name: change(tensor) for name, tensor in call.values.items()}
        self.outputs = {name: change(tensor) for name, tensor in self.outputs.items()}
