// The entities whose vectors are nearest to one entity's. Run `kbinfer map --write` first.
// :param {id: 'alice'}
MATCH (e:Entity {id: $id})-[:KBINFER_VECTOR]->(own)
CALL db.index.vector.queryNodes('kbinfer_vectors', 11, own.vector) YIELD node, score
MATCH (other)-[:KBINFER_VECTOR]->(node)
WHERE other <> e
RETURN other.id AS id, other.name AS name, score
ORDER BY score DESC
