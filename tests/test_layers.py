"""A folder uses only the folders below it, by its #include lines and by its linker symbols."""

import json
import re
import subprocess
from pathlib import PurePath

import pytest
from program import REPOSITORY

pytestmark = pytest.mark.unsanitized

# As docs/architecture.md lists them. A folder may use those on earlier lines.
LAYERS = [
    ["include", "lib/base", "lib/math"],
    ["lib/params", "pagefile", "lib/comm"],
    ["lib/backend", "lib/cpu", "cuda"],
    ["lib/input", "lib/ingest", "lib/stream"],
    ["lib/view", "lib/model", "lib/objective", "lib/metric"],
    ["lib/tree", "lib/sample", "lib/predict"],
    ["lib/train"],
    ["lib/api"],
]
LAYER_OF = {folder: layer for layer, folders in enumerate(LAYERS) for folder in folders}

# The only uses allowed between folders of the same layer.
WITHIN_A_LAYER = {
    ("lib/base", "include"),
    ("lib/math", "lib/base"),
    ("lib/ingest", "lib/input"),
    ("lib/model", "lib/objective"),
    ("lib/metric", "lib/objective"),
}
# The back ends include the table of operations that they fill, and lib/backend opens them.
BACK_ENDS = ["lib/cpu", "cuda"]
ALLOWED_INCLUDES = WITHIN_A_LAYER | {(folder, "lib/backend") for folder in BACK_ENDS}
ALLOWED_SYMBOLS = WITHIN_A_LAYER | {("lib/backend", folder) for folder in BACK_ENDS}


def folder_of(path):
    parts = PurePath(path).parts
    return "/".join(parts[:2]) if parts[0] == "lib" else parts[0]


def against_the_layers(uses, allowed):
    """Of (file, file that it uses, what it uses) triples, those that do not point downwards."""
    assert len(uses) > 100
    return sorted(
        f"{user} uses {what} from {folder_of(used)}"
        for user, used, what in uses
        if (pair := (folder_of(user), folder_of(used)))[0] != pair[1]
        and LAYER_OF[pair[0]] <= LAYER_OF[pair[1]]
        and pair not in allowed
    )


def sources(*folders):
    for folder in folders:
        for path in (REPOSITORY / folder).rglob("*"):
            if path.suffix in {".c", ".h", ".cpp", ".cu", ".cuh"}:
                yield path


def includes(*folders):
    for path in sources(*folders):
        for name in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            roots = [path.parent, REPOSITORY / folders[0], REPOSITORY / "lib", REPOSITORY]
            found = [root / name for root in roots if (root / name).exists()]
            header = (found[0] if found else REPOSITORY / "lib" / name).resolve()  # or generated
            yield path.relative_to(REPOSITORY), header.relative_to(REPOSITORY), name


def library_objects(build):
    """Each source file of the library, with the object that it was compiled to."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["output"].startswith("lib/libpageboost.so"):
            yield (build / entry["file"]).resolve().relative_to(REPOSITORY), build / entry["output"]
    for source in (REPOSITORY / "cuda").glob("*.cu"):
        if (compiled := build / "cuda" / f"{source.stem}.o").exists():
            yield source.relative_to(REPOSITORY), compiled


def symbols(objects, kind):
    """Each of the library's symbols of that kind, after the source file that has it."""
    source_of = {str(compiled): source for source, compiled in objects.items()}
    command = ["nm", "--portability", "--print-file-name", "--extern-only", kind, *source_of]
    found = re.findall(r"(?m)^(.*): (\S*pgb_\S*)", subprocess.check_output(command, text=True))
    assert found
    return [(source_of[compiled], name) for compiled, name in found]


def test_every_folder_has_a_layer():
    folders = {folder_of(path.relative_to(REPOSITORY)) for path in sources("lib")}
    assert folders <= set(LAYER_OF)


def test_includes_point_down_the_layers():
    uses = list(includes("lib", "pagefile", "cuda"))
    assert against_the_layers(uses, ALLOWED_INCLUDES) == []


def test_linker_symbols_point_down_the_layers(executable):
    if not (executable.parent / "compile_commands.json").exists():
        pytest.skip("the program is not in a build folder")
    objects = dict(library_objects(executable.parent))
    homes = {name: source for source, name in symbols(objects, "--defined-only")}
    uses = [(source, homes[name], name) for source, name in symbols(objects, "--undefined-only")]
    assert against_the_layers(uses, ALLOWED_SYMBOLS) == []


@pytest.mark.parametrize("front_end", ["cli", "examples"])
def test_front_ends_see_only_the_public_headers(front_end):
    assert {folder_of(header) for _, header, _ in includes(front_end)} <= {front_end}
