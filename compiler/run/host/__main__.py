"""Prints the variables with which an application builds and runs against the host implementation."""

import shlex
import sys

from onnx2cann.compiler.run.host.run import host_variables
from onnx2cann.compiler.run.host.toolkit import host_toolkit
from onnx2cann.errors import Error
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, find_chip


def main(soc: str = DEFAULT_CHIP.name) -> None:
    variables = {**host_variables(find_chip(soc).name), "ASCEND_HOME_PATH": str(host_toolkit())}
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except Error as error:
        sys.exit(f"error: {error}")
