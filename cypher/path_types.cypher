// The types of the paths of one to three facts that join pairs of entities.
//
// :param {pairs: [['alice', 'paris']], types: null, hidden: [], hub: 1000, fanout: 25, limit: 50}
//
// pairs   lists of two ids
// types   the relations that a path may use, or null for all
// hidden  lists of subject id, relation and object id: facts that no path may use
// hub     no path passes through an entity that has more facts than this
// fanout  a path of three facts starts with one of the first so many neighbours, by id, of each
//         relation and direction
//
// Each row is a path type, with the number of pairs that it joins and the number of its paths.
// `steps` alternates a relation and whether the path follows it backwards.
CALL () {
  UNWIND $hidden AS fact
  MATCH (s:Entity {id: fact[0]})
  MATCH (o:Entity {id: fact[2]})
  MATCH (s)-[r]->(o)
  WHERE type(r) = fact[1]
  RETURN collect(r) AS hidden
}
UNWIND $pairs AS pair
MATCH (a:Entity {id: pair[0]})
MATCH (b:Entity {id: pair[1]})
WHERE a <> b
WITH a, b, hidden, COUNT { (b)--() } > 2000 AS crowded
CALL (b, crowded) {
  // Knowing b's neighbours cuts the search short, unless listing them costs more than it saves.
  WITH b WHERE NOT crowded
  MATCH (b)-[:!INFERRED&!SUSPECT]-(m)
  RETURN collect(m) AS listed
}
WITH a, b, hidden, CASE WHEN NOT crowded THEN listed END AS around
CALL (a, b, hidden, around) {
  MATCH (a)-[r:!INFERRED&!SUSPECT]-(b)
  WHERE NOT r IN hidden
  RETURN DISTINCT [type(r), startNode(r) <> a] AS steps, 1 AS paths
  UNION ALL
  MATCH (a)-[r:!INFERRED&!SUSPECT]-(near)
  WHERE near:Entity AND near <> a AND near <> b AND NOT r IN hidden
    AND COUNT { (near)--() }
      - COUNT { (near)-[:INFERRED|SUSPECT|KBINFER_MEMBER_OF|KBINFER_VECTOR]-() } <= $hub
  WITH a, b, hidden, around, [type(r), startNode(r) <> a] AS first, near
  ORDER BY near.id
  WITH a, b, hidden, around, first, collect(DISTINCT near) AS nears
  CALL (a, b, hidden, first, nears, around) {
    // Ways to come within one fact of b: by one fact, or by two.
    UNWIND nears AS far
    WITH first, far WHERE around IS NULL OR far IN around
    RETURN far, first AS start, far AS near
    UNION ALL
    UNWIND nears[..$fanout] AS near
    MATCH (near)-[r:!INFERRED&!SUSPECT]-(far)
    WHERE (around IS NULL OR far IN around) AND far <> a AND far <> b AND far <> near
    WITH DISTINCT far, first + [type(r), startNode(r) <> near] AS start, near, r IN hidden AS unseen
    WHERE NOT unseen
    RETURN far, start, near
  }
  WITH b, hidden, far, collect(start) AS starts
  WHERE far:Entity AND COUNT { (far)--() }
      - COUNT { (far)-[:INFERRED|SUSPECT|KBINFER_MEMBER_OF|KBINFER_VECTOR]-() } <= $hub
  MATCH (far)-[r:!INFERRED&!SUSPECT]-(b)
  WHERE NOT r IN hidden
  WITH DISTINCT far, starts, [type(r), endNode(r) <> b] AS last
  UNWIND starts AS start
  RETURN start + last AS steps, count(*) AS paths
}
WITH steps, count(*) AS pairs, sum(paths) AS paths
WHERE $types IS NULL OR all(i IN range(0, size(steps) - 1, 2) WHERE steps[i] IN $types)
RETURN steps, pairs, paths
ORDER BY pairs DESC, size(steps), steps
LIMIT $limit
