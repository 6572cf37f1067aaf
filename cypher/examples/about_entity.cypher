// All that is stored or inferred about one entity. A stored fact has no probability.
// :param {id: 'alice'}
MATCH (:Entity {id: $id})-[r:!SUSPECT]->(o)
RETURN coalesce(r.relation, type(r)) AS relation, o.name AS object, r.probability AS probability
ORDER BY probability DESC, relation, object
