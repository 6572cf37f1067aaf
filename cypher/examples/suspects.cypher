// The stored facts that `kbinfer anomalies --write` doubts, the least probable first.
MATCH (s)-[d:SUSPECT]->(o)
RETURN s.name AS subject, d.relation AS relation, o.name AS object,
       d.probability AS probability, d.verdict AS verdict, d.reasons AS reasons
ORDER BY probability
LIMIT 10
