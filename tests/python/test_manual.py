"""The manual's examples, in order, as one program."""

import re

from program import REPOSITORY


def test_the_examples_run():
    manual = (REPOSITORY / "docs/python.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
