"""The file of a recognizer: its model, its examples and everything fitted to them."""

import numpy as np

from radarshot.arrays import select_by_prefix
from radarshot.methods import Model
from radarshot.persistence.atomic import PathLike
from radarshot.persistence.schema import flatten, unflatten
from radarshot.persistence.tensors import read_tensors, write_tensors
from radarshot.recognition.adaptation import Adaptation
from radarshot.recognition.decision import DecisionRule
from radarshot.recognition.gallery import Gallery
from radarshot.recognition.semi_supervised import Guesses
from radarshot.recognition.support_set import deserialize_echoes, serialize_echoes

# File keys. They are also the public attributes of `Adaptation`.
_ADAPTATION_KEYS = (
    "echo_count",
    "outlier_count",
    "enrolled_count",
    "proportions",
    "is_aligned",
    "signal_match",
)


def save_gallery(gallery: Gallery, path: PathLike, *, overwrite: bool = False) -> None:
    """Write `gallery` as a .safetensors file."""
    model, weights = gallery.model.serialize()
    support, values = serialize_echoes(gallery.support)
    header = {
        "model": model,
        "support": support,
        "false_rejection": gallery.false_rejection,
        "columns": gallery.columns,
    }
    state = flatten({"scorer": gallery.scorer.state(), "decision": gallery.decision_rule})
    if gallery.guesses:
        header["pool"], pool = gallery.guesses.serialize()
        state |= pool
    if gallery.adaptation:
        header["adaptation"] = {key: getattr(gallery.adaptation, key) for key in _ADAPTATION_KEYS}
    write_tensors(path, "recogniser", header, weights | values | state, overwrite)


def load_gallery(path: PathLike, false_rejection: float | None = None) -> Gallery:
    """Load a file, with its saved false-rejection rate unless another is given."""
    with read_tensors(path, "recogniser") as (header, tensors):
        model = Model.deserialize(header["model"], tensors)
        support = deserialize_echoes(header["support"], tensors)
        names, class_indices = np.unique(np.asarray(support.labels), return_inverse=True)
        guesses = Guesses.deserialize(header["pool"], tensors, names) if "pool" in header else None
        rule = unflatten(DecisionRule | None, tensors, "decision")
    if state := select_by_prefix(tensors, "scorer"):
        scorer = model.restored(support, class_indices, state)
    else:
        model = model if rule else model.suited_to(support)
        scorer = model.enrol(support, class_indices)
    return Gallery(
        model,
        support,
        header["false_rejection"] if false_rejection is None else false_rejection,
        guesses=guesses,
        adaptation=Adaptation(**header["adaptation"]) if "adaptation" in header else None,
        columns=header["columns"],
        scorer=scorer,
        decision_rule=rule,
    )
