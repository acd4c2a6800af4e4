"""The process behind the host library, which starts it with a socket as its standard input.

A request is a line of JSON, `[function, arguments...]`, followed by the data of an upload. A reply is a line,
`status handle size message`, followed by the data of a download.

ONNX2CANN_HOST_SOC names the chip. faults.py reads the variables that inject faults.
"""

import json
import os
import signal
import struct
import sys
from collections import Counter
from typing import Any, BinaryIO, NamedTuple

from onnx2cann.compiler.run.host.device import Device
from onnx2cann.compiler.run.host.faults import CRASH, Faults, is_listed
from onnx2cann.compiler.run.host.status import INNER_ERROR, INVALID_PARAMETER, Failure
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, find_chip

_FIRST_PHASE = "GetWorkspaceSize"
_MOST_AXES = 8  # kMostAxes in wire.cpp
_LONGEST_MESSAGE = 600
_RELEASING_VERBS = ("Destroy", "Free", "Reset", "Finalize", "Synchronize")


class _Reply(NamedTuple):
    handle: int = 0
    size: int = 0
    download: bytes = b""


def serve(requests: BinaryIO, replies: BinaryIO, device: Device) -> bool:
    """Answers requests until the connection ends. Returns False if it ends in an injected crash."""
    seen: Counter[str] = Counter()
    for line in requests:
        function, *arguments = json.loads(line)
        upload = _read_upload(requests, function, arguments)
        seen[function] += 1
        if is_listed(device.faults.crashing, function, seen[function]):
            replies.write(f"{CRASH} 0 0 .\n".encode())
            return False
        try:
            if is_listed(device.faults.failing, function, seen[function]):
                if _releases_something(function):  # it does so even as it fails, or every such failure would be a leak
                    _answer(device, function, arguments, upload)
                raise Failure(INNER_ERROR, f"injected failure of {function}")
            reply = _answer(device, function, arguments, upload)
            replies.write(f"0 {reply.handle} {reply.size} .\n".encode() + reply.download)
        except Failure as failure:
            replies.write(f"{int(failure.status)} 0 0 {str(failure)[:_LONGEST_MESSAGE]}\n".encode())
        replies.flush()
    return True


def _read_upload(requests: BinaryIO, function: str, arguments: list[Any]) -> bytes:
    if function != "aclrtMemcpy":
        return b""
    is_upload, size, *_ = arguments
    return requests.read(size) if is_upload else b""


def _releases_something(function: str) -> bool:
    is_launch = function in all_apis()  # it spends its executor
    return is_launch or any(verb in function for verb in _RELEASING_VERBS)


def _answer(device: Device, function: str, arguments: list[Any], upload: bytes) -> _Reply:
    if api := all_apis().get(function):
        device.launch(api, *arguments)
        return _Reply()
    if function.endswith(_FIRST_PHASE):
        executor, workspace_bytes = device.prepare(all_apis()[function.removesuffix(_FIRST_PHASE)], arguments)
        return _Reply(handle=executor, size=workspace_bytes)
    if function == "aclrtMemcpy":
        return _copy(device, arguments, upload)
    if function == "aclGetViewShape":
        shape = device.view_shape(*arguments)
        lengths = [*shape, *[0] * _MOST_AXES][:_MOST_AXES]
        return _Reply(download=struct.pack(f"q{_MOST_AXES}q", len(shape), *lengths))
    handle = getattr(device, function)(*arguments)
    return _Reply(handle=handle or 0)


def _copy(device: Device, arguments: list[Any], upload: bytes) -> _Reply:
    is_upload, size, address, capacity = arguments
    device.require_copies_allowed()
    if size > capacity:
        raise Failure(INVALID_PARAMETER, f"{size} bytes do not fit a destination of {capacity}")
    if is_upload:
        device.memory(address, size).data[:] = upload
        return _Reply()
    return _Reply(download=device.memory(address, size).tobytes())


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # end as quietly as the C++ does
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    device = Device(find_chip(os.environ.get("ONNX2CANN_HOST_SOC", DEFAULT_CHIP.name)), Faults.of(os.environ))
    with open(0, "rb", closefd=False) as requests, open(0, "wb", closefd=False) as replies:
        has_ended_well = serve(requests, replies, device)
    if has_ended_well and (leaks := device.leaks()):
        print("error: leaked", ", ".join(f"{count} {kind}" for kind, count in leaks.items()), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
