"""Shares the fixture that skips a test in a build without the Parquet module."""

from input.conftest import parquet, why_no_parquet

__all__ = ["parquet", "why_no_parquet"]
