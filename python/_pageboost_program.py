"""Finds the wheel's compiled files, and starts its program.

It lies outside the package so that the command need not wait for NumPy to load.
"""

import os
import sys

FOLDER = ".pageboost.mesonpy.libs"


def compiled_file(name: str) -> str:
    """Some systems install compiled files in another site-packages than Python's own."""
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
