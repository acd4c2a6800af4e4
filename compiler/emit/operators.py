"""Writes operators.h, which declares the aclnn functions that a model calls."""

from onnx2cann.compiler.module import Module
from onnx2cann.lowering.declare.op import Api
from onnx2cann.lowering.declare.parameters import Parameter, Role


def used_apis(module: Module) -> list[Api]:
    apis = {call.name: call.op.api for variant in module.variants for call in variant.routine.calls}
    return [apis[name] for name in sorted(apis)]


def operators_header(module: Module) -> str:
    apis = [api for api in used_apis(module) if not api.on_host]
    lines = ["// The aclnn functions that the model calls. Written by onnx2cann.", "#pragma once", ""]
    lines += ['#include "aclnn/acl_meta.h"', ""]
    for header in sorted({api.header for api in apis}):
        lines += [f'#if __has_include("{header}")', f'#include "{header}"', "#endif"]
    lines += [
        "",
        "// The project builds even if the toolkit lacks a function: `::name` finds the toolkit's declaration if",
        "// there is one, and only otherwise follows the using-directive to these.",
        "namespace o2c::fallback {",
        *(f"{first_phase_prototype(api)};" for api in apis),
        "}  // namespace o2c::fallback",
        "using namespace o2c::fallback;",
    ]
    return "\n".join(lines) + "\n"


def first_phase_prototype(api: Api) -> str:
    parameters = [*map(_declaration, api.parameters), "uint64_t* workspaceSize", "aclOpExecutor** executor"]
    return f"aclnnStatus {api.name}GetWorkspaceSize({', '.join(parameters)})"


def _declaration(parameter: Parameter) -> str:
    is_const = parameter.role is Role.READ and parameter.c_type.endswith("*")
    qualifier = "const " if is_const else ""
    return f"{qualifier}{parameter.c_type} {parameter.name}"
