"""Prints pyarrow's version, its folder and the two libraries in it that read Parquet, or fails."""

from pathlib import Path

import pyarrow

folder = Path(pyarrow.__file__).parent
libraries = [min(folder.glob(f"lib{name}.so.*")).name for name in ("parquet", "arrow")]
print(pyarrow.__version__, folder, *libraries, sep="\n")
