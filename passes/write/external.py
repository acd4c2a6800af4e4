"""The file beside a model that holds its large weights."""

from dataclasses import dataclass, field

import numpy as np
import onnx

from onnx2cann.passes.graph import Array

_LEAST_BYTES = 1024
_ALIGNMENT = 4096  # so that a runtime can map them


@dataclass
class ExternalWeights:
    location: str
    chunks: list[bytes | memoryview] = field(default_factory=list)
    size: int = 0

    def tensor_for(self, name: str, data: Array) -> onnx.TensorProto | None:
        """Returns a tensor that points into the file, or None for one that is too small to go there."""
        if data.nbytes < _LEAST_BYTES:
            return None
        entries = {"location": self.location, "offset": self.size, "length": data.nbytes}
        padding = bytes(-data.nbytes % _ALIGNMENT)
        self.chunks += [np.ascontiguousarray(data).reshape(-1).view(np.uint8).data, padding]
        self.size += data.nbytes + len(padding)
        return onnx.TensorProto(
            name=name,
            dims=data.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(data.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[{"key": key, "value": str(value)} for key, value in entries.items()],
        )
