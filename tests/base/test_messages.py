"""Messages name parameters as the front end's users type them."""

import re

from program import REPOSITORY

# Inputs that messages may name although they are not in the parameter table.
INPUTS = {"validation", "allow_empty_hosts"}


def library_strings():
    """The library's string literals, with adjacent ones joined."""
    for folder in ("lib", "pagefile", "cuda"):
        for path in (REPOSITORY / folder).rglob("*.[ch]*"):
            code = re.sub(r"/\*.*?\*/|'\\?\"'", "", path.read_text(), flags=re.DOTALL)
            yield from re.findall(r'"((?:\\.|[^"\\\n])*)"', re.sub(r'(?<!\\)"\s+"', "", code))


def parameter_names():
    page = (REPOSITORY / "docs/parameters.md").read_text()
    return {name.replace("-", "_") for name in re.findall(r"^\| `-*([a-z_-]+)", page, re.MULTILINE)}


def test_every_marked_name_is_a_parameter():
    marked = {name for text in library_strings() for name in re.findall(r"@\{([a-z]\w*)", text)}
    assert len(marked) > 40
    assert marked - parameter_names() - INPUTS == set()


def test_the_library_spells_no_option_itself():
    options = {name for text in library_strings() for name in re.findall(r"--([a-z-]+)", text)}
    assert {name.replace("-", "_") for name in options} & (parameter_names() | INPUTS) == set()


def test_every_mark_starts_a_word():
    assert [text for text in library_strings() if re.search(r"[^ (]@\{", text)] == []


def test_a_path_that_holds_a_mark_appears_unchanged(pageboost):
    for path in "sales_@{date}.csv", "exports/@{date}/part.csv":
        pageboost.refuses(f"pack {path} --label y -o data.pgb", path)


def test_the_shell_gets_options(pageboost):
    pageboost("synth --rows 10 -o data.pgb")
    result = pageboost("train data.pgb --subsample 0.5 --top-rate 0.1 -o model.json")
    assert "--top-rate has no effect without --sampler goss\n" in result.stderr
