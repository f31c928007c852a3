"""confine.py HOW PROGRAM... limits a program as a container, a file system or a login would."""

import ctypes
import errno
import fcntl
import os
import platform
import resource
import struct
import sys

IO_URING_SETUP, IO_URING_ENTER = 425, 426
FCNTL, OPENAT = {"x86_64": (72, 257), "aarch64": (25, 56)}[platform.machine()]
NOBODY = 65534
libc = ctypes.CDLL(None, use_errno=True)


def refuse(call, code, flag=0, command=0):
    """Makes a system call fail; `command` must equal argument 2, and `flag` be in argument 3."""
    load, equals, has, answer = 0x20, 0x15, 0x45, 0x06
    rules = [(load, 0, 0, 0), (equals, 0, 5, call)]
    rules += [(load, 0, 0, 24), (equals, 0, 3 * bool(command), command)]
    rules += [(load, 0, 0, 32), (has, 0, bool(flag), flag)]
    rules += [(answer, 0, 0, 0x50000 | code), (answer, 0, 0, 0x7FFF0000)]
    code_bytes = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *r) for r in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code_bytes))
    no_new_privileges, set_seccomp, filtering = 38, 22, 2
    assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, filtering, program) == 0
    assert libc.syscall(call, -1, command, flag) == -1
    assert ctypes.get_errno() == code


def become_nobody():
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (4096, 4096))
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


CONFINEMENTS = {
    "no-io-uring": lambda: refuse(IO_URING_SETUP, errno.EPERM),
    "no-submitting": lambda: refuse(IO_URING_ENTER, errno.EPERM),
    "no-direct-io": lambda: refuse(FCNTL, errno.EINVAL, os.O_DIRECT, fcntl.F_SETFL),
    "no-nameless-files": lambda: refuse(OPENAT, errno.EOPNOTSUPP, os.O_TMPFILE & ~os.O_DIRECTORY),
    "unprivileged": become_nobody,
}

if __name__ == "__main__":
    # Open the program first, because user nobody may not be able to reach its path.
    executable = os.open(sys.argv[2], os.O_RDONLY)
    CONFINEMENTS[sys.argv[1]]()
    os.execve(executable, sys.argv[2:], os.environ)
