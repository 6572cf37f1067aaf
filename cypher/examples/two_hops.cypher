// Follows two relations over stored and inferred facts alike. The probability of a chain is the
// product of its links', which takes them to be independent.
// :param {first: 'works_at', second: 'based_in'}
MATCH (s)-[a:!SUSPECT]->(m)-[b:!SUSPECT]->(o)
WHERE coalesce(a.relation, type(a)) = $first AND coalesce(b.relation, type(b)) = $second
  AND (a:INFERRED OR b:INFERRED)
RETURN s.name AS subject, m.name AS via, o.name AS object,
       coalesce(a.probability, 1) * coalesce(b.probability, 1) AS probability
ORDER BY probability DESC
LIMIT 20
