"""Prints pyarrow's folder and the two libraries in it that read Parquet, or fails."""

from pathlib import Path

import pyarrow

folder = Path(pyarrow.__file__).parent
print(folder, min(folder.glob("libparquet.so.*")), min(folder.glob("libarrow.so.*")), sep="\n")
