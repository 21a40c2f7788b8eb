"""Start a real process without its imports, which take most of a short run, by forking one that has done only those.

The fork has its own id, environment and output, takes signals, and ends as any Python does.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cache

_IMPORTED = (
    *("vev_assets.cli", "vev_assets.definitions", "vev_assets.defs.launch", "duckdb", "pyarrow", "scipy.optimize"),
    *("dagster._core.storage.sqlite_storage", "dagster._core.storage.runs", "dagster._core.storage.event_log"),
    *("dagster._core.storage.schedules", "upath.core"),
)


class Fork:
    """As much of `subprocess.Popen([sys.executable, "-c", script, *arguments], stderr=PIPE)` as the tests use."""

    def __init__(self, script, arguments, environment, stdout=None):
        (errors, errors_end), (status, status_end) = os.pipe(), os.pipe()
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            request = json.dumps([script, arguments, environment, os.getcwd()]).encode()  # noqa: PTH109
            socket.send_fds(_parent(), [request], [(stdout or nowhere).fileno(), errors_end, status_end])
        os.close(errors_end)
        os.close(status_end)
        status = os.fdopen(status)
        self.pid = int(status.readline())
        self._said, self._code = _read_later(os.fdopen(errors)), _read_later(status)
        atexit.register(self.kill)

    def poll(self):
        return int(self._code.result()) if self._code.done() else None

    returncode = property(poll)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, timeout):
        self._code.result(timeout)
        return None, self._said.result(timeout)


def _read_later(file):
    def read():
        with file:
            text.set_result(file.read())

    text = Future()
    threading.Thread(target=read, daemon=True).start()
    return text


@cache
def _parent():
    """Return the socket of the process that forks. It ends when this one does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    atexit.register(lambda: (ours.close(), process.wait()))
    return ours


def _serve():
    """Return only in a fork, with its script. A process in between waits for it, and tells how it ended."""
    for name in _IMPORTED:
        importlib.import_module(name)
    gc.freeze()
    requests = socket.socket(fileno=os.dup(0))
    while True:
        request, files, *_ = socket.recv_fds(requests, 1 << 20, 3)
        if not request:
            sys.exit()
        if not os.fork():
            break
        for file in files:
            os.close(file)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    requests.close()
    stdout, stderr, status = files
    if pid := os.fork():
        os.write(status, b"%d\n" % pid)
        os.write(status, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(status)
    for number, file in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(file, number)
        os.close(file)
    script, arguments, environment, folder = json.loads(request)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv = ["-c", *arguments]
    return script


if __name__ == "__main__":
    exec(_serve(), {"__name__": "__main__"})
