// The communities of one entity, with their other members. Run `kbinfer communities --write` first.
// :param {id: 'alice'}
MATCH (:Entity {id: $id})-[:KBINFER_MEMBER_OF]->(c:KbinferCommunity)<-[m:KBINFER_MEMBER_OF]-(other)
WITH c, other ORDER BY m.strength DESC
RETURN c.number AS community, c.description AS description, collect(other.name)[..10] AS members
