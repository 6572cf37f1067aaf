// The flow graph from one entity to another: the facts on their paths of one to three facts,
// each turned to point from a towards b, with no cycle and no dead end.
//
// :param {a: 'alice', b: 'paris', types: null, hidden: [], hub: 1000, fanout: 25}
//
// The other parameters are those of path_types.cypher. Two entities that are both neighbours of
// a and of b could be joined in either order; only the one that rises by id is kept.
MATCH (a:Entity {id: $a})
MATCH (b:Entity {id: $b})
WHERE a <> b
CALL (a, b) {
  // The facts that may be used at either end, with the entity that each leads to.
  UNWIND [a, b] AS end
  MATCH (end)-[r:!INFERRED&!SUSPECT]-(m)
  WITH a, b, end, r, m, startNode(r) AS s, endNode(r) AS o
  WHERE m:Entity AND m <> end AND ($types IS NULL OR type(r) IN $types)
    AND NOT [s.id, type(r), o.id] IN $hidden
    AND (m IN [a, b] OR COUNT { (m)--() }
      - COUNT { (m)-[:INFERRED|SUSPECT|KBINFER_MEMBER_OF|KBINFER_VECTOR]-() } <= $hub)
  WITH a, b, end, r, m ORDER BY m.id
  RETURN collect(CASE WHEN end = a THEN {fact: r, to: m} END) AS opening,
         collect(CASE WHEN end = b AND m <> a THEN {fact: r, from: m} END) AS closing
}
WITH a, b, opening, closing, [hop IN opening | hop.to] AS nears, [hop IN closing | hop.from] AS fars
CALL (a, b, opening, nears, fars) {
  UNWIND opening AS hop
  WITH a, b, nears, fars, hop WHERE hop.to <> b
  WITH a, b, nears, fars, type(hop.fact) AS type, startNode(hop.fact) = a AS forward,
       collect(DISTINCT hop.to)[..$fanout] AS sampled
  UNWIND sampled AS near
  MATCH (near)-[r:!INFERRED&!SUSPECT]-(far)
  WITH nears, fars, near, r, far, startNode(r) AS s, endNode(r) AS o
  WHERE far IN fars AND far <> near AND ($types IS NULL OR type(r) IN $types)
    AND NOT [s.id, type(r), o.id] IN $hidden
    AND NOT (near IN fars AND far IN nears AND near.id > far.id)
  RETURN collect(DISTINCT {from: near, fact: r, to: far}) AS middle
}
WITH a, b, opening, closing, middle,
     [b] + fars + [hop IN middle | hop.from] AS onward, nears + [hop IN middle | hop.to] AS reached
UNWIND [hop IN opening WHERE hop.to IN onward | {from: a, fact: hop.fact, to: hop.to}] + middle
     + [hop IN closing WHERE hop.from IN reached | {from: hop.from, fact: hop.fact, to: b}] AS hop
WITH hop.from AS u, hop.fact AS r, hop.to AS v
RETURN DISTINCT u.id AS source, type(r) AS relation, startNode(r) <> u AS backward, v.id AS target
ORDER BY source, target, relation, backward
