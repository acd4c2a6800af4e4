"""The program IR: aclnn calls in order, for one set of input shapes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.sizes import Symbol, symbols_of
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.ops.host import Block, End, While


@dataclass(eq=False)
class Call:
    op: Op
    nodes: tuple[str, ...]  # the ONNX nodes that it came from
    values: dict[str, Tensor] = field(default_factory=dict)  # the ONNX tensors that it completes
    note: str = ""  # why it was lowered this way, where there was a choice

    @property
    def name(self) -> str:
        return self.op.api.name


@dataclass(eq=False)
class Routine:
    """Each input and output is the whole of its own buffer. An If or a While guards the calls up to its End."""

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
        """In order of first use."""
        every = dict.fromkeys(tensor.buffer for tensor in self.tensors())
        return [buffer for buffer in every if storage in (None, buffer.storage)]

    def symbols(self) -> list[Symbol]:
        """Its run-time sizes, each after those that it is computed from."""
        shown = (*self.outputs.values(), *(x for call in self.calls for x in call.values.values()))
        sizes = [size for x in shown for size in x.sizes]
        return symbols_of(sizes + [size for call in self.calls for size in call.op.run_time_sizes])

    def blocks(self) -> dict[int, int]:
        """The position of each If and While, and that of its End. Inner blocks come first."""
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
        return {start: end for start, end in self.blocks().items() if isinstance(self.calls[start].op, While)}

    def depths(self) -> list[int]:
        """How many blocks each call lies in."""
        blocks = self.blocks().items()
        return [sum(start < number < end for start, end in blocks) for number in range(len(self.calls))]

    def last_reads(self) -> dict[Buffer, Call]:
        """After which call each buffer is dead. One that a loop finds there lives to the loop's End."""
        last = {x.buffer: number for number, call in enumerate(self.calls) for x in call.op.inputs}
        for start, end in self.loops().items():
            earlier = {y.buffer for call in self.calls[:start] for y in call.op.outputs}
            last.update((buffer, end) for buffer in earlier if start < last.get(buffer, 0) < end)
        return {buffer: self.calls[number] for buffer, number in last.items()}

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> None:
        for call in self.calls:
            call.op = call.op.map_tensors(change)
            call.values = {name: change(tensor) for name, tensor in call.values.items()}
        self.outputs = {name: change(tensor) for name, tensor in self.outputs.items()}
