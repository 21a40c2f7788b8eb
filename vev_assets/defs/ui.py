"""`vev ui`: start `dagster dev` on this package, wherever it is installed, and stop all of it again."""

import ipaddress
import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from vev_assets.config.home import Home
from vev_assets.config.settings import load_settings
from vev_assets.core.errors import VevError, describe
from vev_assets.defs.instance import instance_folder, open_instance

_WORKSPACE = Path(__file__).with_name("workspace.yaml")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RUN_LOG = re.compile(r" - dagster - (?P<level>[A-Z]+) - \S+ - [0-9a-f-]{36} - \S+ - (?P<message>.*)")
_SECONDS_TO_STOP = 30
_SECONDS_TO_RELAY = 5
_PAUSE = 0.1


def serve(home: Home, host: str, port: int, announce: Callable[[str], None], *, verdicts: TextIO) -> None:
    """Serve the UI until a stop signal comes, and return when none of Dagster's processes is left."""
    load_settings(home.settings)
    address = _free_address(host, port)
    if not ipaddress.ip_address(address).is_loopback:
        _log(f"The UI has no login: whoever can reach {host} on port {port} can read results and start runs.")
    _log("Starting Dagster.")
    command = [sys.executable, "-m", "dagster", "dev", "--workspace", str(_WORKSPACE), "--log-level", "warning"]
    with _dagster_home(home) as folder, _stop_requests() as stops:
        # In a session of its own, so that one signal reaches all of its processes and no others.
        dagster = subprocess.Popen(
            [*command, "--host", address, "--port", str(port)],
            env=_environment(home, folder),
            stdin=subprocess.DEVNULL,
            stdout=verdicts,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        relay = threading.Thread(target=_relay, args=(dagster, stops), daemon=True)
        relay.start()
        try:
            announced = False
            while not stops:
                if dagster.poll() is not None:
                    raise VevError("Dagster stopped by itself. Its messages above say why.")
                if not announced and (announced := _is_listening(address, port)):
                    announce(f"http://{f'[{host}]' if ':' in host else host}:{port}")
                time.sleep(_PAUSE)
            _log("Stopping. What was answered is saved.")
        finally:
            _stop(dagster, relay, stops)


def _free_address(host: str, port: int) -> str:
    try:
        family, *_, (address, *_) = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        socket.create_server((address, port), family=family).close()
    except (OSError, UnicodeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise VevError(f"The UI cannot listen on {host}, port {port}: {why}. Give another --port or --host.") from error
    return str(address)


@contextmanager
def _dagster_home(home: Home) -> Iterator[Path]:
    """Yield the instance's folder, set up already, since Dagster's processes would race to do that."""
    folder = instance_folder(home).absolute()
    try:
        open_instance(home).dispose()
    except VevError:
        raise
    except Exception as error:
        raise VevError(
            f"Dagster cannot open {folder} ({describe(error)}). Check its dagster.yaml, or set DAGSTER_HOME."
        ) from error
    if not set("[*?") & set(str(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory() as plain:  # Dagster takes the path for a glob, and would miss dagster.yaml
        (link := Path(plain, "dagster")).symlink_to(folder)
        yield link


def _environment(home: Home, dagster_home: Path) -> dict[str, str]:
    def prepend(name: str, value: str, separator: str) -> dict[str, str]:
        return {name: separator.join(filter(None, (value, os.environ.get(name))))}

    return {
        "DAGSTER_DISABLE_TELEMETRY": "1",
        **os.environ,
        "VEV_HOME": str(home.root),
        "DAGSTER_HOME": str(dagster_home),
        "PYTHONSAFEPATH": "1",  # a file in the working folder does not stand in for a module
        **prepend("PATH", sysconfig.get_path("scripts"), os.pathsep),  # Dagster starts `dagster` by name
        **prepend("PYTHONWARNINGS", "ignore:Function `", ","),  # that `dg dev`, of another package, supersedes it
    }


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Yield a list that collects stop signals. Under nohup, a closed terminal is not one."""
    received = list[int]()
    heeded = [
        stop_signal
        for stop_signal in _STOP_SIGNALS
        if stop_signal != signal.SIGHUP or signal.getsignal(stop_signal) != signal.SIG_IGN
    ]
    before = {
        stop_signal: signal.signal(stop_signal, lambda number, _: received.append(number)) for stop_signal in heeded
    }
    try:
        yield received
    finally:
        for stop_signal, handler in before.items():
            signal.signal(stop_signal, handler)


def _relay(dagster: "subprocess.Popen[bytes]", stops: list[int]) -> None:
    """Repeat Dagster's messages until it ends, without its debug lines or the stack traces of an interrupt."""
    for line in dagster.stderr or ():
        text = line.decode(errors="replace").rstrip("\n")
        logged = _RUN_LOG.search(text)  # A run that is started in the UI has Dagster's own logger.
        if not stops and not (logged and logged["level"] == "DEBUG"):
            _log(logged["message"] if logged else text)


def _is_listening(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


def _stop(dagster: "subprocess.Popen[bytes]", relay: threading.Thread, stops: list[int]) -> None:
    """A run gets the time to save its answers, unless Ctrl-C is pressed again."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    with suppress(ProcessLookupError):
        os.killpg(dagster.pid, signal.SIGINT)
        while relay.is_alive() and stops.count(signal.SIGINT) < 2 and time.monotonic() < deadline:
            relay.join(_PAUSE)
        os.killpg(dagster.pid, signal.SIGKILL)
    dagster.wait()
    relay.join(_SECONDS_TO_RELAY)  # If Dagster had ended already, its last messages may still be on their way.


def _log(line: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(line, file=sys.stderr, flush=True)
