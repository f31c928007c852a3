"""Makes `import pageboost` work: an installed package, or else the checkout's with its build."""

import importlib.util
import os
import sys

import pytest
from program import REPOSITORY

IS_INSTALLED = importlib.util.find_spec("pageboost") is not None
if not IS_INSTALLED:
    sys.path.insert(0, str(REPOSITORY / "python"))


def pytest_itemcollected(item):
    """Marks every test as unsanitized, as a plain Python cannot load a sanitized library."""
    item.add_marker("unsanitized")


@pytest.fixture(scope="module", autouse=True)
def library(executable):
    with pytest.MonkeyPatch.context() as patch:
        if not IS_INSTALLED:
            patch.setenv("PAGEBOOST_LIBRARY", str(executable.parent / "lib/libpageboost.so.0"))
            patch.setenv("PYTHONPATH", str(REPOSITORY / "python"), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder, which is also the scratch folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path
