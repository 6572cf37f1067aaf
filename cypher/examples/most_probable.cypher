// The inferred facts that are most likely to be true, with their reasons.
MATCH (s)-[i:INFERRED]->(o)
RETURN s.name AS subject, i.relation AS relation, o.name AS object,
       i.probability AS probability, i.reasons AS reasons
ORDER BY probability DESC
LIMIT 10
