"""Locates the compiled files in the wheel, and runs the `pageboost` program.

This module is outside the package so that the program starts without importing NumPy.
"""

import os
import sys

FOLDER = ".pageboost.mesonpy.libs"


def compiled_file(name: str) -> str:
    """Returns the path of a compiled file in the wheel.

    All of sys.path is searched, as some systems put compiled files in a separate site-packages.
    """
    for root in (os.path.dirname(__file__), *sys.path):
        path = os.path.join(root, FOLDER, name)
        if os.path.exists(path):
            return path
    raise ImportError(
        f"pageboost is installed without its {name}; install it again with pip, or, in a checkout, "
        "set PAGEBOOST_LIBRARY to build/lib/libpageboost.so"
    )


def main() -> None:
    os.execv(compiled_file("pageboost"), sys.argv)
