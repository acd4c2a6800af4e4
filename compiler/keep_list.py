"""ATC's keep_dtype file: a node name, or `OpType::Name`, on each line."""

import codecs
import os
from collections.abc import Iterable

from onnx2cann.compiler.arguments import as_path
from onnx2cann.errors import Error
from onnx2cann.passes.read.weights import file_bytes

KeepList = str | os.PathLike[str] | Iterable[str]  # the file, or its lines


def read_keep_list(source: KeepList) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        return list(source)
    try:
        content = bytes(file_bytes(as_path("keep_dtype", source)))
    except OSError as problem:
        raise Error(f"cannot read {source}: {problem.strerror}", "check the path of the keep list") from None
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encodings = ["utf-16"] if is_utf16 else ["utf-8-sig", "gb18030"]  # as Windows editors save it
    for encoding in encodings:
        try:
            return [line.strip() for line in content.decode(encoding).splitlines() if line.strip()]
        except UnicodeError:
            continue
    raise Error(f"{source} is not text", "save the keep list as UTF-8, with one node name on each line")
