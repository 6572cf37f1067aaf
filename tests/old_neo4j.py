"""Runs Neo4j 5.26, the long-term-support line, as an earlier kbinfer or a user would have."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from kbinfer import workspace
from kbinfer.store import java, server
from kbinfer_loaders.download import cache_folder

VERSION = "5.26.30"
JARS = Path(__file__).parent / "released" / "jars-5.26.tsv"
NEWER_SETTINGS = ("fleet", "default_language")


@contextmanager
def starting_the_old_server():
    """Within this block, a private server starts on 5.26, and no workspace is upgraded."""
    folder = cache_folder() / f"neo4j-{VERSION}"
    lines = server._CONFIGURATION.replace("period_duration=0s", "period=0").splitlines(True)
    settings = "".join(line for line in lines if not any(word in line for word in NEWER_SETTINGS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(java, "library", lambda p: java.fetch_jars(JARS.read_text(), folder, p))
        patch.setattr(java, "SERVER", "org.neo4j.server.CommunityEntryPoint")
        patch.setattr(server, "_CONFIGURATION", settings)
        patch.setattr(workspace, "_FORMAT", 1)
        yield
