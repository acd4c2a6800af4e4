"""The process behind the host library, which starts it with a socket as its standard input.

A request is a line of JSON, `[function, arguments...]`, followed by the data of an upload. A reply is a line,
`status handle size message`, followed by the data of a download.

ONNX2CANN_HOST_SOC names the chip. ONNX2CANN_HOST_FAIL=function makes every call of it fail, and function:N the Nth.
"""

import json
import os
import signal
import struct
import sys
from collections import Counter
from typing import Any, BinaryIO

from onnx2cann.compiler.run.host.device import INNER_ERROR, INVALID_PARAMETER, Device, Failure
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, find_chip

_FIRST_PHASE = "GetWorkspaceSize"


def serve(requests: BinaryIO, replies: BinaryIO, device: Device, failing: str) -> None:
    seen: Counter[str] = Counter()
    for line in requests:
        function, *words = json.loads(line)
        upload = requests.read(words[1]) if function == "aclrtMemcpy" and words[0] else b""
        seen[function] += 1
        injected = failing in (function, f"{function}:{seen[function]}")
        try:
            # A function that releases something does so even as it fails, or every such failure would be a leak.
            releases = any(word in function for word in ("Destroy", "Free", "Reset", "Finalize", "Synchronize"))
            if releases or not injected or function in all_apis():
                handle, size, download = _answer(device, function, words, upload)
            if injected:
                raise Failure(INNER_ERROR, f"injected failure of {function}")
            replies.write(f"0 {handle} {size} .\n".encode() + download)
        except Failure as failure:
            replies.write(f"{int(failure.status)} 0 0 {str(failure)[:600]}\n".encode())
        replies.flush()


def _answer(device: Device, function: str, words: list[Any], upload: bytes) -> tuple[int, int, bytes]:
    if api := all_apis().get(function):
        device.launch(api, *words)
    elif function.endswith(_FIRST_PHASE):
        return *device.prepare(all_apis()[function.removesuffix(_FIRST_PHASE)], words), b""
    elif function == "aclrtMemcpy":
        is_upload, size, address, capacity = words
        if size > capacity:
            raise Failure(INVALID_PARAMETER, f"{size} bytes do not fit a destination of {capacity}")
        if not is_upload:
            return 0, 0, device.memory(address, size).tobytes()
        device.memory(address, size).data[:] = upload
    elif function == "aclGetViewShape":
        shape = device.view_shape(*words)
        return 0, 0, struct.pack("9q", len(shape), *(*shape, *[0] * 8)[:8])
    else:
        return getattr(device, function)(*words) or 0, 0, b""
    return 0, 0, b""


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # end as quietly as the C++ does
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    device = Device(find_chip(os.environ.get("ONNX2CANN_HOST_SOC", DEFAULT_CHIP.name)))
    with open(0, "rb", closefd=False) as requests, open(0, "wb", closefd=False) as replies:
        serve(requests, replies, device, os.environ.get("ONNX2CANN_HOST_FAIL", ""))
    if leaks := device.leaks():
        print("error: leaked", ", ".join(f"{count} {kind}" for kind, count in leaks.items()), file=sys.stderr)
    return bool(leaks)


if __name__ == "__main__":
    sys.exit(main())
