"""Turns files and named data sets into batches of nodes and edges. Knows nothing of the engine."""

#: The start of every id and relation that stands for text. These are evidence, and never answers.
TEXT = "_text/"
MENTION = TEXT + "mention"  # from an entity to the token that heads a mention of it
SAYS = TEXT + "says/"  # and the words that join two mentions, from one's entity to the other's
ANY_WORDS = SAYS + "X … Y"  # for words that are too rare to learn from
