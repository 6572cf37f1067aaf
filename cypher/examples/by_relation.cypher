// How many facts were inferred for each relation, and how many of them are expected to be true.
MATCH ()-[i:INFERRED]->()
RETURN i.relation AS relation, count(*) AS inferred, round(sum(i.probability)) AS expected_true
ORDER BY inferred DESC
