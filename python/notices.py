"""Writes the notices of other people's code in the wheel, from the packages that supplied it."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

# Every Linux system has these, so auditwheel leaves them out of the wheel.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so")
HEADER_SUFFIXES = (".h", ".cuh")
INTRODUCTION = """\
pageboost's compiled files include code from the files named below, or are shipped with them.
Each is followed by its notices. They apply to that code, and not to pageboost itself.
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def linked_libraries(binary: Path) -> list[Path]:
    """Lists the shared libraries that auditwheel copies into the wheel for `binary`."""
    found = re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", binary))
    return [Path(path) for name, path in found if not SYSTEM_LIBRARIES.match(name)]


def debian_notices(path: Path) -> list[Path]:
    """Returns the copyright file of the package with `path`, and the licences that it refers to."""
    if not shutil.which("dpkg-query"):
        return []
    # /lib is a link to /usr/lib, and a package may list its file under either.
    search = ["dpkg-query", "--search", str(path), str(path).removeprefix("/usr")]
    owner = subprocess.run(search, capture_output=True, text=True, check=False).stdout
    notice = Path("/usr/share/doc", re.split("[:,]", owner)[0], "copyright")
    if not owner or not notice.exists():
        return []
    cited = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", read(notice))
    return [notice, *filter(Path.exists, map(Path, sorted(set(cited))))]


def installed_notices(path: Path, folder: Path) -> list[Path]:
    """Returns the notices of `path` if conda, pip or NVIDIA's installer put it under `folder`."""
    for record in folder.glob("conda-meta/*.json"):
        package = json.loads(read(record))
        if str(path.relative_to(folder)) in package["files"]:
            licences = Path(package["extracted_package_dir"], "info/licenses")
            return sorted(filter(Path.is_file, licences.rglob("*")))
    for record in [*folder.glob("*.dist-info/RECORD"), *folder.glob("dist-info/*/RECORD")]:
        if f"{path.parent.name}/{path.name}," in read(record):
            files = filter(Path.is_file, record.parent.rglob("*"))
            return sorted(file for file in files if re.match("(?i)licen[cs]e|notice", file.name))
    return list(folder.glob("EULA.txt"))


def read(path: Path) -> str:
    return path.read_text("utf-8", "replace")


def package_notices(path: Path) -> list[Path]:
    installed = (installed_notices(path, folder) for folder in path.parents)
    return debian_notices(path) or next(filter(None, installed), [])


def opening_notice(path: Path) -> str:
    """Returns a header's opening comment if it has a copyright. CUB's package has it only there."""
    if path.suffix not in HEADER_SUFFIXES:
        return ""
    comment = re.match(r"\s*(/\*.*?\*/|(//[^\n]*\n)+)", read(path), re.DOTALL)
    return comment[1] if comment and "Copyright" in comment[1] else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("library", type=Path, help="libpageboost, for the libraries that it loads")
    parser.add_argument("files", type=Path, nargs="*", help="what is copied or compiled in")
    parser.add_argument("--required", action="store_true", help="fail if a notice is not found")
    options = parser.parse_args()

    parts = [INTRODUCTION]
    first_use: dict[str, str] = {}
    for file in [*linked_libraries(options.library), *options.files]:
        path = file.resolve()
        parts += [f"{'=' * 80}\n{file.name}\n{'=' * 80}", opening_notice(path)]
        if not (notices := package_notices(path)):
            problem = f"no licence was found for {path}; install it with apt, conda or pip"
            if options.required:
                sys.exit(problem)
            parts.append("Its licence was not found. Add it before you pass this wheel on.")
        for notice in notices:
            text, title = read(notice), f"---- {notice.name} ----"
            owner = first_use.setdefault(text, file.name)
            parts.append(f"{title}\n{text if owner == file.name else f'As under {owner}.'}")
    options.output.write_text("\n\n".join(filter(None, parts)) + "\n", "utf-8")


if __name__ == "__main__":
    main()
