"""Fixtures for the tests that need a build with the Parquet module."""

import pytest
from program import Program


@pytest.fixture(scope="session")
def why_no_parquet(executable, tmp_path_factory):
    program = Program(executable, tmp_path_factory.mktemp("parquet"))
    message = program("pack - --format parquet -o data.pgb", status=None, stdin="").stderr
    return message if "this build has no reader" in message else None


@pytest.fixture
def parquet(pageboost, why_no_parquet):
    """The program. Skips the test if the build cannot read Parquet."""
    if why_no_parquet:
        pytest.skip(why_no_parquet)
    # Up to GCC 13, the leak checker can crash on the thread-local data of a loaded module.
    pageboost.environment["ASAN_OPTIONS"] = "intercept_tls_get_addr=0"
    return pageboost
