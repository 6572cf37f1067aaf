"""Short ids for RDF terms, and what each predicate is for."""

from typing import Any

import polars as pl

from kbinfer_loaders.batch import ReadOptions

NAME, TYPE, SCHEMA, FACT = "name", "type", "schema", "fact"
BOOKKEEPING, OTHER_DOMAIN = "bookkeeping", "outside the chosen domains"
MEDIATOR = "/freebase/type_hints/mediator"
EXPECTED_TYPE = "/type/property/expected_type"
REVERSE_OF, MASTER_OF, INVERSE = (
    "/type/property/reverse_property",
    "/type/property/master_property",
    "owl:inverseOf",
)

_FREEBASE = r"^http://rdf\.(?:freebase|basekb)\.com/(?:ns/)?"
_PREFIXES = {
    "http://dbpedia.org/resource/": "dbr:",
    "http://dbpedia.org/ontology/": "dbo:",
    "http://dbpedia.org/property/": "dbp:",
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#": "rdf:",
    "http://www.w3.org/2000/01/rdf-schema#": "rdfs:",
    "http://www.w3.org/2002/07/owl#": "owl:",
    "http://www.w3.org/2004/02/skos/core#": "skos:",
    "http://xmlns.com/foaf/0.1/": "foaf:",
    "http://schema.org/": "schema:",
}
_ROLES = {
    **dict.fromkeys(
        ["/type/object/name", "rdfs:label", "skos:prefLabel", "foaf:name", "schema:name", "name"],
        NAME,
    ),
    **dict.fromkeys(["/type/object/type", "rdf:type", "type"], TYPE),
    **dict.fromkeys([MEDIATOR, EXPECTED_TYPE, REVERSE_OF, MASTER_OF, INVERSE], SCHEMA),
}
_BOOKKEEPING = (
    "/type", "/common", "/freebase", "/dataworld", "/key", "/kg", "/pipeline", "owl", "rdfs:Class",
    "rdf:Property", "rdfs:domain", "rdfs:range", "dbo:wikiPageWikiLink", "dbo:wikiPageID",
    "dbo:wikiPageRevisionID", "dbo:wikiPageExternalLink", "dbo:wikiPageRedirects",
)  # fmt: skip


def short(iri: pl.Expr) -> pl.Expr:
    """Write Freebase's m.0tc7 as /m/0tc7 and its a.b..c.d as /a/b./c/d, and use common prefixes."""
    path = iri.str.replace(_FREEBASE, "/").str.replace_all(".", "/", literal=True)
    shortened: Any = pl.when(iri.str.contains(_FREEBASE)).then(
        path.str.replace_all("//", "./", literal=True)
    )
    for long, prefix in _PREFIXES.items():
        shortened = shortened.when(iri.str.starts_with(long)).then(
            prefix + iri.str.strip_prefix(long)
        )
    return shortened.otherwise(iri)


def _within(term: str, domains: tuple[str, ...]) -> bool:
    """A domain is the start of a short id, up to a separator: film, /film/film, dbo."""
    starts = [domain.replace(".", "/") if "//" not in domain else domain for domain in domains]
    marks = [start.strip("/:") + mark for start in starts for mark in "/:#"]
    return f"{term.lstrip('/')}/".startswith(tuple(marks))


def domain_of(relation: str) -> str:
    if relation.startswith("/"):
        return relation.split("/")[1]
    if "://" in relation:
        return "/".join(relation.split("/")[:3])
    return relation.partition(":")[0] if ":" in relation else ""


def fate_of(term: str, options: ReadOptions) -> str:
    """Return FACT for a predicate or class that is wanted, or else why it is left out."""
    chosen = _within(term, options.include)
    if _within(term, _BOOKKEEPING) and not chosen:
        return BOOKKEEPING
    return (
        OTHER_DOMAIN if _within(term, options.exclude) or (options.include and not chosen) else FACT
    )


def role_of(predicate: str, options: ReadOptions) -> str:
    return _ROLES.get(predicate) or fate_of(predicate, options)
