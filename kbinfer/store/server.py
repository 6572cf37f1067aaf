"""A workspace's private Neo4j server: loopback only, with a password, started on demand."""

import secrets
import shutil
import socket
import subprocess
import time
import warnings
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from kbinfer.capacity import SERVER_SHARE, usable_memory
from kbinfer.errors import StoreError
from kbinfer.files import write_text
from kbinfer.progress import Progress
from kbinfer.store import java, processes
from kbinfer.workspace import Workspace

USER = "neo4j"
_HOST = "127.0.0.1"
_PATIENCE = 600  # seconds; recovery after a crash replays the transaction log
_TRIES = 3
_NO_OPTIMISER = "-XX:TieredStopAtLevel=1"
_SMALL_STORE = 32 << 20  # bytes; below this, Java's optimiser costs more than it saves
_STARTED = "Started."
#: Neo4j names this setting when it cannot read its transaction log to the end.
_STRICT_RECOVERY = "internal.dbms.tx_log.fail_on_corrupted_log_files"
_CONFIGURATION = """\
# kbinfer writes this file anew at each start.
server.default_listen_address={host}
server.bolt.listen_address={host}:{port}
server.bolt.telemetry.enabled=false
server.http.enabled=false
server.https.enabled=false
server.directories.data={data}
server.directories.import=import
server.memory.pagecache.size={cache}m
server.fleet_discovery.enabled=false
dbms.fleet_manager.enabled=false
dbms.security.auth_enabled=true
dbms.usage_report.enabled=false
db.query.default_language=CYPHER_5
db.tx_log.preallocate=false
db.tx_log.rotation.retention_policy=keep_none
internal.dbms.bolt.netty_server_shutdown_quiet_period_duration=0s
"""


def _sizes(stored: int) -> tuple[int, int]:
    """Return the megabytes of the heap and of the page cache, for a store of so many bytes."""
    most = int(SERVER_SHARE * usable_memory())
    heap, cache = min((3 << 30) + stored // 2, most), min((256 << 20) + 2 * stored, most)
    return max(512, heap >> 20), cache >> 20


def _free_port(wanted: int) -> int | None:
    """Return `wanted` if it can be bound, or any free port for 0."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, wanted))
        except OSError:
            return None
        return probe.getsockname()[1]


def _cause(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip("- \t")]
    causes = [line for line in lines if line.startswith("Caused by") or "ERROR" in line]
    return (causes or lines or ["no output"])[-1][:400]


def stop_all() -> int:
    """Stop every private server of this user. Return how many there were."""
    servers = [own for own in processes.marked() if own.role == "server"]
    for server in servers:
        processes.end(server.process)
    return len(servers)


class Server:
    """Its store is the folder `data`. A new store is built aside, and renamed to `incoming` when
    whole; from then on any start swaps it in, and keeps the old one as `previous`."""

    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self._workspace, self._progress = workspace, progress
        self.home = workspace.path / "neo4j"
        self.data, self.incoming, self.previous = (
            self.home / name for name in ("data", "incoming", "previous")
        )
        self.password_file = workspace.path / "password"
        self._log = self.home / "console.log"
        self.lock = FileLock(workspace.path / "server.lock")

    def has_store(self) -> bool:
        return (self.data / "databases").exists() or self.incoming.exists()

    def _here(self) -> list[processes.Marked]:
        return [own for own in processes.marked() if self.home in (own.home, own.folder)]

    def _running(self) -> processes.Marked | None:
        wanted = ("server", self._workspace.settings().get("id"), self.home, self.home)
        return next(
            (p for p in self._here() if (p.role, p.workspace, p.home, p.folder) == wanted), None
        )

    def status(self) -> dict[str, Any]:
        running = self._running()
        port = running.port if running else self._workspace.settings().get("port")
        return {
            "running": running is not None,
            "uri": port and f"bolt://{_HOST}:{port}",
            "user": USER,
            "password_file": str(self.password_file),
            "pid": running and running.process.pid,
        }

    def password(self) -> str:
        if not self.password_file.exists():
            if self.data.exists():
                raise StoreError(
                    f"{self.password_file} is missing, and the server needs it. "
                    "Restore it from a backup."
                )
            write_text(self.password_file, secrets.token_hex(16), mode=0o600)
        return self.password_file.read_text().strip()

    def _stored(self) -> int:
        files = self.data.glob("databases/neo4j/*")
        return sum(file.stat().st_size for file in files if file.is_file())

    def configure(self, folder: str, data: Path, port: int, extra: str = "") -> Path:
        conf = self.home / folder
        conf.mkdir(parents=True, exist_ok=True)
        cache = _sizes(self._stored())[1]
        write_text(
            conf / "neo4j.conf",
            _CONFIGURATION.format(host=_HOST, port=port, data=data.name, cache=cache) + extra,
        )
        return conf

    def admin(self, data: Path, arguments: list[str], brief: bool = True) -> None:
        """Run neo4j-admin on a store that no server has open. `brief` skips Java's optimiser."""
        flags = [processes.mark("admin", self._workspace.id, 0, self.home)]
        flags += [f"-Xmx{_sizes(0)[0]}m", *[_NO_OPTIMISER] * brief]
        environment = java.environment(self.home) | {
            "NEO4J_CONF": str(self.configure("admin-conf", data, 0))
        }
        done = subprocess.run(
            [*java.command(java.ADMIN, flags, self._progress), *arguments],
            cwd=self.home,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            cause = _cause((done.stdout + done.stderr).decode(errors="replace"))
            raise StoreError(
                f"neo4j-admin failed: {cause}. Check the free disk space and memory, and try again."
            )

    def clear_strays(self) -> None:
        """End what a killed command, or a workspace that was moved or deleted, left running."""
        running = self._running()
        for own in self._here():
            if own != running:
                processes.end(own.process, gently=False)

    def start(self, port: int | None = None) -> dict[str, Any]:
        """Start the server unless it runs, wait until it serves, and return its status."""
        with self.lock:
            running = self._running()
            outdated = running and not java.is_current(running.command_line)
            if running and (outdated or self.incoming.exists() or port not in (None, running.port)):
                if port and port != running.port and not _free_port(port):
                    raise StoreError(f"Port {port} is taken. Choose another, or leave out --port.")
                self.stop()
            elif running and self._wait(running.process):
                return self.status()
            java.library(self._progress)
            with self._progress.task("Starting Neo4j"):
                self._prepare()
                self._launch_and_recover(port)
            status = self.status()
            self._progress.note(f"Neo4j is running at {status['uri']}, until `kbinfer db stop`.")
            return status

    def stop(self, gently: bool = True) -> int:
        """Stop this folder's server, also if the folder has moved. Return how many there were.

        A server whose folder has moved is killed, since in stopping it would write to the old
        place. What it committed is in its transaction log, which the next start replays.
        """
        with self.lock:
            running = self._running()
            servers = [own for own in self._here() if own.role == "server"]
            for own in servers:
                processes.end(own.process, gently=gently and own == running)
            return len(servers)

    def _prepare(self) -> None:
        self.stop()
        self.password()
        if self.incoming.exists():
            if self.data.exists():
                shutil.rmtree(self.previous, ignore_errors=True)
                self.data.rename(self.previous)
            self._workspace.snapshot.unlink(missing_ok=True)
            self.incoming.rename(self.data)
        if not (self.data / "dbms" / "auth.ini").exists():
            self.set_password(self.data)

    def set_password(self, data: Path) -> None:
        """Set a new store's password. It reaches Java in a file, never on a command line."""
        self.password()
        self.admin(data, ["dbms", "set-initial-password", f"@../{self.password_file.name}"])

    def _launch_and_recover(self, port: int | None) -> None:
        """A server that is stopped after its disk was full leaves half a transaction in its log,
        with other bytes behind it. The next one opens no database until that is cut off."""
        details = self.home / "logs" / "debug.log"
        known = details.stat().st_size if details.exists() else 0
        self._launch(port)
        logged = details.read_bytes()
        if f"{_STRICT_RECOVERY}=false'".encode() in logged[known * (len(logged) >= known) :]:
            self.stop(gently=False)
            self._launch(port, f"{_STRICT_RECOVERY}=false\n")
            self._progress.note(
                "Neo4j's transaction log had an unreadable end, as a full disk leaves it. The "
                "store is as it was after the last transaction before that."
            )

    def _launch(self, port: int | None, extra: str = "") -> None:
        # Another program can take the port before Java binds it.
        if not any(self._try_launch(port, extra) for _ in range(_TRIES)):
            cause = _cause(self._log.read_text(errors="replace"))
            raise StoreError(f"Neo4j did not start: {cause}. Its log is {self._log}.")

    def _try_launch(self, wanted: int | None, extra: str) -> bool:
        settings = self._workspace.settings()
        kept = settings.get("port")
        port = _free_port(wanted or kept or 0)
        if port is None and wanted:
            raise StoreError(f"Port {wanted} is taken. Choose another, or leave out --port.")
        if port is None:
            port = _free_port(0) or 0
            self._progress.note(f"Port {kept} is taken, so Neo4j moves to port {port}.")
        self._workspace.update(port=port)
        conf = self.configure("conf", self.data, port, extra)
        flags = [
            processes.mark("server", settings["id"], port, self.home),
            f"-Xmx{_sizes(self._stored())[0]}m",
            "-XX:+ExitOnOutOfMemoryError",
            *[_NO_OPTIMISER] * (self._stored() < _SMALL_STORE),
        ]
        arguments = [f"--home-dir={self.home}", f"--config-dir={conf}", "--console-mode"]
        with (
            self._log.open("wb") as log,
            warnings.catch_warnings(action="ignore", category=ResourceWarning),
        ):
            pid = subprocess.Popen(
                [*java.command(java.SERVER, flags, self._progress), *arguments],
                cwd=self.home,
                env=java.environment(self.home),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ).pid
        return self._wait(psutil.Process(pid))

    def _wait(self, process: psutil.Process) -> bool:
        """Return true once the server listens, or false if it ends instead."""
        deadline = time.monotonic() + _PATIENCE
        while processes.alive(process):
            log = self._log.read_text(errors="replace")
            if _STARTED in log and "Stopping..." not in log:
                return True
            if time.monotonic() > deadline:
                raise StoreError(
                    f"Neo4j does not answer. Run `kbinfer db stop`, and read {self._log}."
                )
            time.sleep(0.03)
        return False
