"""PyKEEN's ComplEx with reciprocal relations, 1-to-all training, N3 and Adagrad: FOLDER EPOCHS."""

import json
import sys
from pathlib import Path

import numpy as np
from pykeen.pipeline import pipeline
from pykeen.triples import TriplesFactory

folder, epochs = Path(sys.argv[1]), int(sys.argv[2])
splits = [np.loadtxt(folder / f"{split}.txt", dtype=str) for split in ("train", "valid", "test")]
every = TriplesFactory.from_labeled_triples(np.concatenate(splits))
ids = {"entity_to_id": every.entity_to_id, "relation_to_id": every.relation_to_id}
train, valid, test = (
    TriplesFactory.from_labeled_triples(split, create_inverse_triples=split is splits[0], **ids)
    for split in splits
)
small = {f"{kind}_initializer": lambda x: x.normal_(0, 0.01) for kind in ("entity", "relation")}
result = pipeline(
    training=train,
    validation=valid,
    testing=test,
    model="ComplEx",
    model_kwargs={
        "embedding_dim": 128,
        "regularizer": "powersum",
        "regularizer_kwargs": {"p": 3, "weight": 0.01},
        **small,
    },
    loss="crossentropy",
    training_loop="lcwa",
    optimizer="adagrad",
    optimizer_kwargs={"lr": 0.1},
    training_kwargs={"num_epochs": epochs, "batch_size": 1024},
    evaluation_kwargs={"batch_size": 512},
    random_seed=0,
    use_tqdm=False,
)
print(json.dumps({key: result.get_metric(key) for key in ("mrr", "hits@1", "hits@10")}))
