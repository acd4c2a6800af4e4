"""Finds the CANN toolkit, or builds the host implementation in a folder that is laid out like one."""

import os
from collections import defaultdict
from importlib import resources
from pathlib import Path

from onnx2cann.compiler.emit.operators import first_phase_prototype
from onnx2cann.compiler.run.host.build import cached_build, run_compiler
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import ACL_TYPES
from onnx2cann.lowering.ir.tensor import FORMATS
from onnx2cann.lowering.ops.catalogue import all_apis

_HEADER_FOLDERS = {"acl.h": "include/acl/", "acl_meta.h": "include/aclnn/"}
_LAUNCH_PARAMETERS = "void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream"
_WEIGHT_SIZE = (
    'extern "C" aclnnStatus aclnnCalculateConvolutionWeightSize('
    "const aclIntArray* shape, bool transposed, int64_t groups, aclDataType type, uint64_t* size)"
)
_WEIGHT_SIZE_BODY = (
    "auto reply = wire::ask(__func__, shape, transposed, groups, type); *size = reply.handle; return reply.status;"
)


def installed_toolkit() -> Path:
    home = os.environ.get("ASCEND_HOME_PATH")
    if not home or not Path(home, "include/acl/acl.h").is_file():
        cause = f"ASCEND_HOME_PATH ({home}) has no include/acl/acl.h" if home else "ASCEND_HOME_PATH is not set"
        raise Error(
            f"there is no CANN toolkit here: {cause}",
            "on a board, source the toolkit's set_env.sh; without one, use --device host",
        )
    return Path(home).absolute()


def libraries(toolkit: Path) -> list[str]:
    """Returns the libraries to link, as the emitted CMakeLists.txt chooses them."""
    if (toolkit / "lib64/libopapi_nn.so").exists():
        return ["ascendcl", "nnopbase", "opapi_math", "opapi_nn", "opapi_cv"]
    return ["ascendcl", "nnopbase", "opapi"]


def host_toolkit() -> Path:
    """Returns the folder of the host implementation, which is built on first use."""

    def build(folder: Path) -> None:
        (folder / "lib64").mkdir()
        run_compiler(folder, "-shared", "-fPIC", "-Iinclude", "wire.cpp", "operators.cpp", "-o", "lib64/libascendcl.so")
        for name in libraries(folder):
            if name != "ascendcl":
                (folder / f"lib64/lib{name}.so").symlink_to("libascendcl.so")

    static = resources.files(__package__) / "sdk"
    files = {_HEADER_FOLDERS.get(file.name, "") + file.name: file.read_text() for file in static.iterdir()}
    return cached_build("toolkit", files | {"include/acl/enums.h": _enums()} | _operator_files(), build)


def _enums() -> str:
    types = ", ".join(f"{name} = {code}" for name, code in ACL_TYPES.values())
    formats = ", ".join(f"ACL_FORMAT_{name} = {code}" for name, code in FORMATS.items())
    sizes = "".join(f"type == {name} ? {dtype.itemsize} : " for dtype, (name, _) in ACL_TYPES.items())
    return (
        f"#pragma once\nenum aclDataType {{ {types} }};\nenum aclFormat {{ {formats} }};\n"
        f"inline uint64_t element_bytes(aclDataType type) {{ return {sizes}0; }}\n"
    )


def _operator_files() -> dict[str, str]:
    """Returns a header under each of the vendor's names, and the functions, which forward their arguments."""
    files: dict[str, str] = defaultdict(lambda: '#pragma once\n#include "aclnn/acl_meta.h"\n')
    files["operators.cpp"] = '#include "wire.h"\n'
    for name, api in sorted(all_apis().items()):
        if api.on_host:
            continue
        first = first_phase_prototype(api)
        second = f"aclnnStatus {name}({_LAUNCH_PARAMETERS})"
        arguments = ", ".join(parameter.name for parameter in api.parameters)
        files[f"include/{api.header}"] += f'extern "C" {first};\nextern "C" {second};\n'
        files["operators.cpp"] += (
            f"namespace present {{\n"
            f"{first} {{ return wire::prepare(__func__, workspaceSize, executor, {arguments}); }}\n"
            f"{second} {{ return wire::ask(__func__, workspace, workspaceSize, executor, stream).status; }}\n"
            f"}}\nMAY_BE_LACKING({name}GetWorkspaceSize, {name})\nMAY_BE_LACKING({name}, {name})\n"
        )
    files["include/aclnnop/aclnn_trans_convolution_weight.h"] += f"{_WEIGHT_SIZE};\n"
    files["operators.cpp"] += f"{_WEIGHT_SIZE} {{ {_WEIGHT_SIZE_BODY} }}\n"
    return dict(files)
