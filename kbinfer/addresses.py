"""Keeps passwords out of Neo4j addresses, which are stored and shown."""

from urllib.parse import urlsplit

from kbinfer.errors import InputError

_ROUTING = ("policy=", "region=")  # what a neo4j:// address may tell a cluster


def without_extras(uri: str) -> str:
    """Return only the scheme, host, port and routing context."""
    parts = urlsplit(uri)
    routing = "&".join(pair for pair in parts.query.split("&") if pair.startswith(_ROUTING))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{'?' * bool(routing)}{routing}"


def no_address() -> InputError:
    """The message never repeats the address, since that may hold a password."""
    return InputError(
        "That is no Neo4j address. Write it as bolt://HOST:7687, and give the rest with --user, "
        "--database and NEO4J_PASSWORD."
    )


def check_address(uri: str) -> None:
    try:
        plain, _ = without_extras(uri), urlsplit(uri).port
    except ValueError:
        raise no_address() from None
    if plain.lower() != uri.replace("/?", "?").rstrip("/").lower() or ";" in plain:
        raise no_address()
