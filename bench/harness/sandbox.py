"""The sandbox suite: how soon a sandboxed command has run, and how fast it downloads through the proxy."""

import json
import os
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median

from . import paths, serving
from .errors import BenchError
from .markdown import table
from .options import Options
from .rounds import interleave
from .serving import Command, Server
from .targets import Target, verdicts

NAMES = ["towline", "nono", "sandbox-runtime"]

_NO_SANDBOX = "no sandbox"
_STARTS_IN_A_ROUND = 20
_MIB = bytes(1 << 20)
_DOWNLOAD_MIB = 2048
_COMMAND_SECONDS = 120
# NO_PROXY does not name this loopback address, so curl takes it for any other host.
_FILE_HOST = "127.0.0.2"


def needs(options: Options) -> set[str]:
    found = {"nono"} if options.includes("nono") else set()
    if options.includes("sandbox-runtime"):
        found.update(["npm", "bubblewrap"])
    return found


def run(options: Options) -> list[str]:
    """Measures, and returns the report as blocks of Markdown."""
    with serving.scratch_folder() as folder:
        work = folder / "work"
        work.mkdir()
        config = f"[runners.default]\ncwd = {json.dumps(str(work))}\nsandbox.hosts = ['{_FILE_HOST}']\n"
        command = partial(serving.towline_command, options.towline, more_config=config)
        with serving.serve(Server("towline", command, token_file="data/admin.token")) as instance:
            towline: Command = [options.towline, "run", "--data-dir", instance.log.parent / "data", "--"]
            start_ms = _measure_starts({"towline": towline, **_peers(folder)}, work, options)
            speeds = {scheme: _measure_downloads(scheme, towline, work, options.rounds) for scheme in ("https", "http")}

    targets = []
    for peer in NAMES[1:]:
        ratio = median(start_ms["towline"]) / median(start_ms[peer]) if peer in start_ms else None
        targets.append(Target(f"Start: ratio to {peer}", "at most", 1, ratio))
    downloads = []
    for scheme, figures in speeds.items():
        downloads += [[f"{scheme}, {name}", *_cells(rounds)] for name, rounds in figures.items()]
        ratio = median(figures["towline"]) / median(figures[_NO_SANDBOX])
        targets.append(Target(f"Download by {scheme}: ratio to {_NO_SANDBOX}", "at least", 0.8, ratio))
    return [
        f"Medians of {options.rounds} interleaved rounds.",
        table(["Sandbox", "`true`, ms", "Rounds"], [[name, *_cells(rounds)] for name, rounds in start_ms.items()]),
        table([f"Download of {_DOWNLOAD_MIB:,} MiB", "MB/s", "Rounds"], downloads),
        verdicts(targets),
    ]


def _cells(rounds: list[float]) -> list[str]:
    return [f"{median(rounds):.1f}", f"{min(rounds):.1f} to {max(rounds):.1f}"]


def _peers(folder: Path) -> dict[str, Command]:
    """Returns what goes before a command. Like Towline, each peer opens one folder, and one host through its proxy."""
    settings = folder / "srt.json"
    network = {"allowedDomains": [_FILE_HOST], "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    return {
        "nono": [paths.CRATES_BIN / "nono", "run", "--silent", "--allow", ".", "--allow-domain", _FILE_HOST, "--"],
        "sandbox-runtime": [paths.NPM_BIN / "srt", "--settings", settings],
    }


def _output(command: Command, work: Path) -> str:
    home = work.parent / "home"
    home.mkdir(exist_ok=True)
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "NONO_NO_UPDATE_CHECK": "1"}
    done = subprocess.run(
        command,
        cwd=work,
        env=variables,
        input="",
        capture_output=True,
        text=True,
        check=False,
        timeout=_COMMAND_SECONDS,
    )
    if done.returncode != 0:
        raise BenchError(f"{command[0]} ended with status {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def _measure_starts(sandboxes: dict[str, Command], work: Path, options: Options) -> dict[str, list[float]]:
    chosen: dict[str, Command] = {_NO_SANDBOX: []}
    chosen.update((name, start) for name, start in sandboxes.items() if name == "towline" or options.includes(name))
    figures: dict[str, list[float]] = {name: [] for name in chosen}
    for name in interleave("sandbox: start", list(chosen), options.rounds):
        times = []
        for _ in range(_STARTS_IN_A_ROUND):
            began = time.perf_counter()
            _output([*chosen[name], "true"], work)
            times.append((time.perf_counter() - began) * 1000)
        figures[name].append(median(times))
    return figures


class _LargeFile(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(200)
        self.send_header("Content-Length", str(_DOWNLOAD_MIB * len(_MIB)))
        self.end_headers()
        for _ in range(_DOWNLOAD_MIB):
            self.connection.sendall(_MIB)


@contextmanager
def _serve_file(scheme: str, work: Path) -> Iterator[str]:
    """Yields the file's URL. For https, it leaves the certificate in `work`."""
    with HTTPServer((_FILE_HOST, 0), _LargeFile) as server:
        if scheme == "https":
            request = f"req -x509 -nodes -subj /CN=bench -addext subjectAltName=IP:{_FILE_HOST} -keyout key -out cert"
            _output(["openssl", *request.split()], work)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(work / "cert", work / "key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{scheme}://{_FILE_HOST}:{server.server_port}/"
        finally:
            server.shutdown()


def _measure_downloads(scheme: str, towline: Command, work: Path, rounds: int) -> dict[str, list[float]]:
    starts: dict[str, Command] = {_NO_SANDBOX: [], "towline": towline}
    figures: dict[str, list[float]] = {name: [] for name in starts}
    with _serve_file(scheme, work) as url:
        curl = ["curl", "-sSf", "--cacert", "cert", "-o", os.devnull, "-w", "%{speed_download}", url]
        for name in interleave(f"sandbox: {scheme}", list(starts), rounds):
            figures[name].append(float(_output([*starts[name], *curl], work)) / 1e6)
    return figures
