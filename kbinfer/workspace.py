"""The directory that holds one graph's settings, private server, snapshot and models."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kbinfer.addresses import without_extras
from kbinfer.errors import DamagedFileError, StoreError
from kbinfer.files import UNFINISHED, load_arrays, save_arrays, write_text
from kbinfer.options import WORKSPACE
from kbinfer.progress import Progress

_FORMAT = 2
_SETTINGS = "settings.json"
_ABANDONED = 600  # seconds after which an unfinished file belongs to no running command


class Workspace:
    def __init__(self, path: str | Path | None = None) -> None:
        chosen = path or os.environ.get("KBINFER_WORKSPACE") or WORKSPACE
        self.path = Path(chosen).expanduser().resolve()
        self.settings_file = self.path / _SETTINGS
        self.snapshot = self.path / "snapshot.arrays"
        self.scope = self.path / "scope.json"
        self.models = self.path / "models"
        self._writer = FileLock(self.path / "writer.lock")

    def exists(self) -> bool:
        return self.settings_file.is_file()

    def require(self) -> None:
        if not self.exists():
            raise StoreError(
                f"There is no graph in {self.path} yet. Run `kbinfer load FILE` or "
                "`kbinfer connect URI` first, or choose another --workspace."
            )
        if self.settings()["format"] < _FORMAT:
            self._upgrade()

    def _upgrade(self) -> None:
        """Bring a workspace of format 1 up to date. A kill leaves it to be done again.

        Its files get checksums, and its address loses anything that may be a password. Neo4j
        upgrades its own store when it starts.
        """
        for path in [*self.models.glob("*.arrays"), *self.path.glob("neo4j/*/projection.arrays")]:
            with suppress(DamagedFileError):  # whatever uses the file will say so
                save_arrays(path, load_arrays(path))
        self.snapshot.unlink(missing_ok=True)
        if connection := self.settings().get("connection"):
            self.update(connection=connection | {"uri": without_extras(connection["uri"])})
        self.update(format=_FORMAT)

    def create(self) -> None:
        """Make the workspace, unless it exists. A folder with other files in it is never taken."""
        if self.exists():
            self.require()
            return
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        others = [
            entry.name
            for entry in self.path.iterdir()
            if entry.name != "settings.lock" and entry.suffix != UNFINISHED
        ]
        if others and not self.exists():
            raise StoreError(
                f"{self.path} holds other files, such as {others[0]}, and is no kbinfer "
                "workspace. Choose a new or empty folder with --workspace."
            )
        self.update()
        write_text(self.path / ".gitignore", "*\n")

    def settings(self) -> dict[str, Any]:
        """Return the settings, which are empty before the workspace is made."""
        if not self.exists():
            return {}
        try:
            settings = json.loads(self.settings_file.read_bytes())
            newer = settings["format"] > _FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(
                f"{self.settings_file} does not hold kbinfer's settings ({error}). Mend it, or "
                "choose another --workspace."
            ) from error
        if newer:
            raise StoreError(f"{self.path} was written by a newer kbinfer. Upgrade kbinfer.")
        return settings

    @property
    def id(self) -> str:
        """What runs and decisions call this workspace. It stays the same if the folder moves."""
        return self.settings()["id"]

    def update(self, **changes: Any) -> None:
        with FileLock(self.path / "settings.lock"):
            settings = self.settings() or {"format": _FORMAT, "id": uuid.uuid4().hex}
            write_text(self.settings_file, json.dumps(settings | changes, indent=2) + "\n")

    def model_file(self, name: str) -> Path:
        return self.models / f"{name}.arrays"

    @contextmanager
    def writing(self, progress: Progress) -> Iterator[None]:
        """Be the one writer, waiting for any other. The system frees a dead writer's lock."""
        with self.writing_if_free() as free:
            if not free:
                progress.note("Waiting for another kbinfer command that is writing here.")
            with self._writer:
                for draft in [
                    *self.path.glob(f".*{UNFINISHED}"),
                    *self.models.glob(f".*{UNFINISHED}"),
                ]:
                    if draft.exists() and time.time() - draft.stat().st_mtime > _ABANDONED:
                        draft.unlink(missing_ok=True)
                yield

    @contextmanager
    def writing_if_free(self) -> Iterator[bool]:
        try:
            held = self._writer.acquire(blocking=False)
        except Timeout:
            yield False
        else:
            with held:
                yield True
