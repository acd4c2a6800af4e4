"""Builds the jobs that interpolate between pixels. Each builder returns whether the kernels can run the call."""

from math import prod

import numpy as np

from onnx2cann.compiler.run.native.job import Fields, Job
from onnx2cann.compiler.run.native.library import C, ffi
from onnx2cann.compiler.run.native.maps import dense_operand
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.sizes import ceil_div
from onnx2cann.lowering.ops.grid_sample import GridSampler2D
from onnx2cann.lowering.ops.upsample import Upsample
from onnx2cann.lowering.reference.grid_sample import Mode, Padding
from onnx2cann.lowering.reference.taps import Taps

_LARGEST_PLANE = 2**24  # whose positions are exact in float32


def resample(job: Job, op: Upsample) -> bool:
    if op.x.rank != 4:
        return False
    rows, columns = op.tables().values()
    planes = prod(op.x.static_shape[:2])
    bands_wanted = ceil_div(4 * job.threads, planes)  # in each plane, so that every thread has a few tasks
    band = ceil_div(rows.out_length, bands_wanted)
    fields = {
        "x": dense_operand(job, op.x),
        "y": job.operand(job.result),
        "rows": _describe_taps(job, rows),
        "columns": _describe_taps(job, columns),
        "band": band,
        "epilogue": job.epilogue(),
    }
    description = job.new("Resample*", fields)
    tasks = planes * ceil_div(rows.out_length, band)
    scratch = (rows.count + 1) * (description.columns.pitch + 2) + columns.in_length
    job.add_launch(C.RESAMPLE_KERNEL, description, tasks=tasks, scratch=scratch, work=op.out.static_size)
    return True


def _describe_taps(job: Job, taps: Taps) -> Fields:
    lanes = job.kernels.lanes
    pitch = job.kernels.whole_vectors(taps.out_length)
    outputs = np.arange(pitch)  # those past the end repeat the last
    indices = taps.indices.take(outputs, axis=1, mode="clip").astype(np.int32)
    weights = taps.weights.take(outputs, axis=1, mode="clip").astype(F32)
    by_vector = indices.reshape(taps.count, -1, lanes)
    lowest, highest = by_vector.min(axis=(0, 2)), by_vector.max(axis=(0, 2))
    reads_one_vector = (highest - lowest).max() < lanes  # as when enlarging
    return {
        "input_length": taps.in_length,
        "output_length": taps.out_length,
        "count": taps.count,
        "pitch": pitch,
        "indices": job.pointer(indices),
        "weights": job.pointer(weights),
        "windows": job.pointer(lowest) if reads_one_vector else ffi.NULL,
    }


def grid_sample(job: Job, op: GridSampler2D) -> bool:
    images, channels, height, width = op.x.static_shape
    has_usual_modes = (op.interpolation_mode, op.padding_mode) == (Mode.LINEAR, Padding.ZEROS)
    if not has_usual_modes or height * width > _LARGEST_PLANE or not job.result.is_contiguous:
        return False
    points = prod(op.grid.static_shape[1:3])
    part = ceil_div(points, ceil_div(job.threads, images))  # a task reads whole planes, so there are few
    fields = {
        "x": dense_operand(job, op.x),
        "grid": dense_operand(job, op.grid),
        "y": job.operand(job.result),
        "channels": channels,
        "height": height,
        "width": width,
        "points": points,
        "part": part,
        "aligns_corners": op.align_corners,
        "epilogue": job.epilogue(),
    }
    tasks, work = images * ceil_div(points, part), 16 * op.out.static_size
    scratch = 10 * part + height * width  # four places, four weights and two coordinates for each point
    job.add_launch(C.GRID_KERNEL, job.new("Grid*", fields), tasks=tasks, scratch=scratch, work=work)
    return True
