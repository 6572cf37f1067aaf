"""The models by name, and their files."""

from pathlib import Path

from kbinfer.errors import ModelError
from kbinfer.files import load_arrays, save_arrays
from kbinfer.graph import Graph
from kbinfer.models.base import Doubter, Model, Options
from kbinfer.models.default.model import DefaultModel
from kbinfer.models.default.plan import AUDIT, EMBEDDING, FOIL, PRA, RELATIONS, RULES, RWR, WALKS
from kbinfer.models.learned_facts import LearnedFacts
from kbinfer.models.relations.model import RELATERS, RelationModel
from kbinfer.options import ModelName
from kbinfer.progress import Progress
from kbinfer.walks.between import PathSource

FORMAT = 1
_PARTS = {
    ModelName.DEFAULT: (WALKS, RULES, EMBEDDING, AUDIT, RELATIONS),
    ModelName.EMBEDDING: (EMBEDDING,),
    ModelName.PRA: (PRA,),
    ModelName.FOIL: (FOIL,),
    ModelName.RWR: (RWR,),
}


def fit_model(
    name: ModelName, graph: Graph, paths: PathSource, options: Options, progress: Progress
) -> Model:
    if name in RELATERS:
        return fit_relater(name, graph, paths, options, progress)
    from kbinfer.models.default.fit import fit  # imports torch, which answering must not

    return fit(graph, paths, options, progress, _PARTS[name])


def fit_relater(
    name: ModelName, graph: Graph, paths: PathSource, options: Options, progress: Progress
) -> Model:
    """Fit no more than is needed to say which relation joins two entities."""
    from kbinfer.models.relations.fit import fit

    if name not in (*RELATERS, ModelName.DEFAULT):
        raise ModelError(
            f"The {name} model cannot say which relation joins two entities. Use --model default."
        )
    return fit(name, graph, paths, options, progress)


def fit_doubter(graph: Graph, options: Options, progress: Progress) -> Doubter:
    from kbinfer.models.default.fit import fit_audit

    return fit_audit(graph, options, progress)


def save_model(model: Model, path: Path, learned: LearnedFacts | None = None) -> None:
    save_arrays(path, {"format": FORMAT, "model": model.state(), "learned": learned})


def load_learned(path: Path) -> LearnedFacts | None:
    """Return the facts that a saved model learned, unless it is too old to have recorded them."""
    learned = load_arrays(path).get("learned")
    return learned and LearnedFacts(**learned)


def load_model(path: Path) -> Model:
    try:
        saved = load_arrays(path)
        if saved["format"] > FORMAT:
            raise ModelError(f"{path} was written by a newer kbinfer. Upgrade, or train again.")
        return (DefaultModel if "plan" in saved["model"] else RelationModel).restore(saved["model"])
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"{path} is damaged. Restore it from a backup, or run `kbinfer train` again."
        ) from error
