"""Installs a build in a folder, and runs programs against it."""

import os
import subprocess


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def call_versions(library):
    """Maps each name that a shared library exports to its symbol version."""
    symbols = run("nm", "--defined-only", "--dynamic", "-j", library).split()
    return dict(symbol.split("@@") for symbol in symbols if not symbol.startswith("PAGEBOOST_"))


class Installation:
    """The built tree, staged under `root`, with the environment that the manual sets."""

    def __init__(self, build, root):
        run("meson", "install", "-C", build, "--no-rebuild", "--destdir", root)
        (package,) = root.rglob("pageboost.pc")
        # Point the recorded prefix at the staged files, since a new prefix needs a rebuild.
        package.write_text(package.read_text().replace("prefix=", f"prefix={root}", 1))
        self.root = root
        self.libraries = package.parent.parent
        self.environment = {
            "PATH": os.environ["PATH"],
            "PKG_CONFIG_PATH": f"{package.parent}:{os.environ.get('PKG_CONFIG_PATH', '')}",
            "LD_LIBRARY_PATH": str(self.libraries),
            "TMPDIR": str(root),
        }

    def find(self, pattern):
        (path,) = self.root.rglob(pattern)
        return path

    def headers(self):
        return sorted(self.find("pageboost.h").parent.iterdir())

    def run(self, *words, **options):
        return run(*words, env=self.environment, **options)
