"""Gives the library local paths for URLs and open files, and reads and writes models there.

fsspec does all the storage work. A table's files are copied to scratch under their own names, so
formats, folders and partitions are read by the same code as local ones.
"""

import functools
import glob
import os
import re
import resource
import tempfile
import urllib.parse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from . import _api
from ._calls import Job, encode, log
from ._errors import DataError, Error, FileError, UsageError, import_optional
from ._tables import is_a

CHUNK_BYTES = 1 << 20
MAX_NAME_BYTES = 255

# A protocol, after any that fsspec chains to it, as in simplecache::s3://bucket/key.
_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]*://")

Options = Mapping[str, Any] | None


def is_url(path: Any) -> bool:
    return isinstance(path, str) and _URL.match(path) is not None


def is_file(item: Any) -> bool:
    """Whether `item` is an open file, or what `fsspec.open` returns.

    `read` would not tell, since pandas' readers of chunks have it too.
    """
    return callable(getattr(item, "readline", None)) or _is_unopened(item)


def _is_unopened(item: Any) -> bool:
    return is_a(item, "fsspec.core", "OpenFile")


def _opened(file: Any) -> Any:
    return file if _is_unopened(file) else nullcontext(file)


def _file_system(url: str, options: Options) -> tuple[Any, str]:
    fsspec = import_optional("fsspec", "a URL")
    try:
        system, path = fsspec.core.url_to_fs(url, **options or {})
    except (ValueError, TypeError) as error:
        raise UsageError(
            f"{_title(url)} cannot be opened ({error}); check its protocol and storage_options"
        ) from error
    # pathlib's as_uri escapes characters such as spaces, and fsspec leaves them so.
    if _is_local(system) and not os.path.lexists(path):
        path = urllib.parse.unquote(path)
    return system, path


def _is_local(system: Any) -> bool:
    return is_a(system, "fsspec.implementations.local", "LocalFileSystem")


def local_path(path: Any) -> str | None:
    """Returns a plain path or a file:// URL as a path. None for other URLs and open files."""
    if is_url(path):
        return _file_system(path, None)[1] if path.startswith("file://") else None
    return None if is_file(path) else os.fspath(path)


def _title(place: Any) -> str:
    """Names a URL or an open file in messages. Leaves out any password or signed query."""
    if not isinstance(place, str):
        name = getattr(place, "name", None)
        return os.path.basename(name) if name and isinstance(name, str) else "the open file"
    title = re.sub(r"://[^/]*@|:///", "://", place)
    return urllib.parse.unquote(title.partition("?")[0]) if title.startswith("http") else title


@contextmanager
def _explaining(action: str, place: Any, remedy: str) -> Iterator[None]:
    """Turns the exceptions of storage libraries, which have no common base, into FileError."""
    try:
        yield
    except (Error, ImportError, MemoryError):
        raise
    except UnicodeError as error:
        raise DataError(
            f"{_title(place)} is not text in its encoding ({error}); open it with 'rb', or with "
            "the right encoding"
        ) from error
    except Exception as error:
        cause = error.__cause__ or error
        reason = getattr(cause, "message", None) or getattr(cause, "strerror", None)
        if not reason:
            reason = "it does not exist" if isinstance(cause, FileNotFoundError) else repr(cause)
        raise FileError(f"cannot {action} {_title(place)}: {reason}; {remedy}") from error


def _chunks(file: Any) -> Iterator[bytes]:
    """Yields the rest of an open file. Text is encoded as UTF-8."""
    with _opened(file) as opened:
        chunk = opened.read(CHUNK_BYTES)
        if not chunk and getattr(opened, "seekable", bool)() and opened.tell() > 0:
            raise UsageError(f"{_title(file)} is at its end; call its seek(0), or open it again")
        while chunk:
            yield chunk.encode() if isinstance(chunk, str) else chunk
            chunk = opened.read(CHUNK_BYTES)


def read_bytes(place: Any, options: Options) -> bytes:
    """Returns all the bytes at a URL, or the rest of an open file."""
    with _explaining("read", place, "check it, and any storage_options"):
        if not is_url(place):
            return b"".join(_chunks(place))
        system, path = _file_system(place, options)
        return bytes(system.cat_file(path))


def write_bytes(place: Any, content: bytes, options: Options) -> None:
    """Writes UTF-8 text to a URL or an open file, which may be binary or text."""
    with _explaining("write", place, "check it, and any storage_options"):
        if is_url(place):
            system, path = _file_system(place, options)
            system.pipe_file(path, content)
            return
        with _opened(place) as file:
            file.write(content.decode() if hasattr(file, "encoding") else content)


def _is_bookkeeping(path: str) -> bool:
    """Whether a folder's reader would skip this entry, such as _SUCCESS."""
    name = os.path.basename(path.rstrip("/"))
    return (
        name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(".crc")
    )


def _expand(path: str, title: str, exists: Callable[[str], bool], match: Any) -> list[str]:
    """Returns the matches of a pattern in sorted order, as the program does, or else `path`."""
    is_http = path.startswith(("http://", "https://"))
    is_pattern = "*" in path.partition("?")[0] if is_http else re.search(r"[*?[]", path)
    if not is_pattern or exists(path):
        return [path]
    matches = [name for name in match(path) if _is_bookkeeping(path) or not _is_bookkeeping(name)]
    if not matches:
        raise FileError(f"no file matches {title}; check the pattern")
    return sorted(matches, key=lambda name: name.rstrip("/"))


def _match_url(system: Any, pattern: str) -> list[str]:
    """Folders get a final slash, which is the only sign of one over HTTP."""
    found = system.glob(pattern, detail=True).items()
    return [name.rstrip("/") + "/" * (entry["type"] == "directory") for name, entry in found]


class _Copies:
    """Copies files to a private folder on scratch, which lasts as long as `owner`.

    A copy's path is /proc/self/fd/FOLDER/NUMBER/TITLE, and a message shows only the TITLE.
    """

    def __init__(self, job: Job, scratch: Any, owner: ExitStack) -> None:
        self._job, self._scratch, self._owner = job, scratch, owner
        with _explaining("make a folder in", os.fspath(scratch), "give another as scratch"):
            folder = owner.enter_context(tempfile.TemporaryDirectory("", "pageboost-", scratch))
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        owner.callback(os.close, self._folder)
        self._number = 0
        self._spare_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4

    def _path(self, title: str) -> str:
        """Returns the path for a copy, and makes its folders. No title can lead out of scratch."""
        names = (os.fsdecode(os.fsencode(name)[:MAX_NAME_BYTES]) for name in title.split("/"))
        inside = "/".join("__" if name == ".." else name for name in names)
        path = f"/proc/self/fd/{self._folder}/{self._number}/{inside.rstrip('/')}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def _create(self, path: str) -> None:
        """Makes `path` a link to an unnamed file, so that a killed process leaves no data behind.

        Each takes a descriptor. When those run short, `path` will be a plain file.
        """
        if self._spare_descriptors > 0:
            self._spare_descriptors -= 1
            file = self._owner.enter_context(tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
            os.symlink(f"/proc/self/fd/{file.fileno()}", path)

    def add_file(self, file: Any) -> str:
        self._number += 1
        path = self._path(_title(file))
        self._create(path)
        with open(path, "wb") as copy:
            copy.writelines(_chunks(file))
        return path

    def add_remote(self, system: Any, remote: str) -> str:
        """Copies a file or a folder of fsspec's file system `system`."""
        self._number += 1
        title = _title(system.unstrip_protocol(remote))
        path = self._path(title)
        is_folder = remote.endswith("/") or system.info(remote)["type"] == "directory"
        log.info("copying %s to %s", title, self._scratch)
        for local, file in self._list(system, remote, path) if is_folder else [(path, remote)]:
            self._create(local)
            system.get_file(file, local)
        return path

    def _list(self, system: Any, remote: str, path: str) -> list[tuple[str, str]]:
        """Pairs local and remote paths for the files of a folder that the library would read.

        The library chooses them among empty files of the same names, and skips _temporary and such.
        """
        if not (found := [name for name in system.find(remote) if not name.endswith("/")]):
            raise FileNotFoundError
        files = {}
        for name in found:
            local = self._path(_title(system.unstrip_protocol(name)))
            files[os.path.normpath(local)] = name
            open(local, "wb").close()
        chosen: list[bytes] = []
        visit = self._job.callback(_api.FileFn, chosen.append)
        self._job.call("pgb_list_files", encode(path), visit, None)
        for local in files:
            os.remove(local)
        return [(local, files[local]) for local in map(os.path.normpath, map(os.fsdecode, chosen))]


def scratch_folder(params: Mapping[str, Any]) -> Any:
    """Returns the folder that the library uses for scratch files."""
    return params.get("scratch") or os.environ.get("TMPDIR") or "/var/tmp"


@contextmanager
def local_paths(job: Job, items: Sequence[Any], params: Mapping[str, Any]) -> Iterator[list[str]]:
    """Yields paths from which the library can read `items`, which are paths, URLs or open files."""
    scratch = scratch_folder(params)
    remedy = f"check it and any storage_options, and that the scratch folder {scratch} has room"
    paths: list[str] = []
    with ExitStack() as owner:
        copies = functools.cache(lambda: _Copies(job, scratch, owner))
        for item in items:
            with _explaining("read", item, remedy):
                if is_file(item):
                    paths.append(copies().add_file(item))
                elif is_url(item):
                    system, path = _file_system(item, params.get("storage_options"))
                    find = functools.partial(_match_url, system)
                    for match in _expand(path, _title(item), system.exists, find):
                        is_local = _is_local(system)
                        paths.append(match if is_local else copies().add_remote(system, match))
                else:
                    paths += _expand(item, item, os.path.lexists, glob.glob)
        yield paths
