"""Reads the sentences behind text edges from the store, when a reason needs them."""

from kbinfer.store.database import Database
from kbinfer_loaders import ANY_WORDS, MENTION, SAYS, TEXT

_SENTENCES = f"""
UNWIND range(0, size($edges) - 1) AS i
WITH i, $edges[i][0] AS subject, $edges[i][1] AS relation, $edges[i][2] AS object
CALL (subject, relation, object) {{
  WITH 1 AS once WHERE relation STARTS WITH '{SAYS}'
  MATCH (s:Entity {{id: subject}})
  MATCH (s)-[:`{MENTION}`]->(token)
  WHERE any(said IN [] + token.says WHERE said = object + '\\t' + relation
            OR (relation = '{ANY_WORDS}' AND said STARTS WITH object + '\\t'))
  RETURN min(token.id) AS token
  UNION ALL
  WITH 1 AS once WHERE NOT relation STARTS WITH '{SAYS}'
  RETURN CASE relation WHEN '{MENTION}' THEN object ELSE subject END AS token
}}
WITH i, '{TEXT}' + split(token, '/')[1] AS sentence
MATCH (found:`Entity` {{id: sentence}})  // quoted, since this id is always text
RETURN i, found.text
"""


def quote(database: Database, edges: list[tuple[str, str, str]]) -> list[str]:
    found = dict(map(tuple, database.read(_SENTENCES, edges=[list(edge) for edge in edges])))
    return [found.get(i) or "" for i in range(len(edges))]
