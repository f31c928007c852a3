"""Prints pyarrow's version, its folder and the two libraries in it that read Parquet, or fails."""

from pathlib import Path

import pyarrow

folder = Path(pyarrow.__file__).parent
libraries = min(folder.glob("libparquet.so.*")), min(folder.glob("libarrow.so.*"))
print(pyarrow.__version__, folder, *libraries, sep="\n")
