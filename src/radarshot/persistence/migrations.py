"""In-memory migration of files of earlier format versions to the current one."""

from typing import Any

import numpy as np

FORMAT_VERSION = 3

_SUPERVISED_METHODS = ("hrrpgraphnet", "cnn", "lstm", "gcn", "gat")
_META_SETTINGS = ("head", "first_order_share", "rate_per_weight", "learn_rates")
# Settings that format 1 stored although they had no effect, by method.
_UNUSED_SETTINGS = {
    "matcher": ("patience",),
    "hrrpgraphnet++": ("backbone",),
    "mfcnet": ("classes", "patience"),
    "protonet": (*_META_SETTINGS, "adapt", "rate_scale", "step_weights"),
    "pca-svm": ("sharpness", "search", "class_means"),
    **dict.fromkeys(_SUPERVISED_METHODS, (*_META_SETTINGS, "classes")),
}

Header = dict[str, Any]
Tensors = dict[str, np.ndarray]


def migrate(file_type: str, version: int, header: Header, tensors: Tensors) -> None:
    """Convert the header and tensors of a file of format `version` in place."""
    if version < 2 and file_type in ("model", "recogniser"):
        _migrate_model_to_2(header if file_type == "model" else header["model"], tensors)
    if version < 2 and file_type == "recogniser":
        _migrate_recognizer_to_2(header, tensors)
    if version < 3 and file_type in ("model", "recogniser"):
        model = header if file_type == "model" else header["model"]
        _migrate_matcher_to_3(model, tensors)
        if "noisy_share" in model["settings"]:  # The neural profile methods had no offset.
            model["settings"]["power_offset"] = 0.0
    if version < 3 and file_type == "recogniser":
        _migrate_recognizer_to_3(header, tensors)


def migrate_echo_metadata(calibration: Header | None, reading: Header, cell_size: float | None) -> Header:
    """Return the `metadata` document of echoes that were saved in format 1 or 2.

    Those formats have one calibration, and keep the ungated range start in `reading`, whence it is removed.
    """
    start = reading.pop("first_cell", None)
    if start is not None and calibration and "kept" in calibration:
        start += calibration["kept"][0] * (cell_size or 0)
    return {"range_start": start, "calibrations": [calibration] if calibration else []}


def _migrate_model_to_2(model: Header, tensors: Tensors) -> None:
    """`model` holds the method and its settings; the keys of its weights start with "model."."""
    model.setdefault("losses", [])
    unused_settings = _UNUSED_SETTINGS.get(model["method"], ())
    if "step_weights" in model["settings"]:
        _migrate_meta_learner_to_2(model, tensors)
    if model["method"] == "mfcnet":
        _migrate_mfcnet_to_2(model["settings"], tensors)
    for name in unused_settings:
        model["settings"].pop(name, None)


def _migrate_meta_learner_to_2(model: Header, tensors: Tensors) -> None:
    """Move the head and the inner learning rates of a profile network under its adaptation module."""
    settings = model["settings"]
    settings |= {"noisy_share": 0.0, "denoise": False}
    if settings.setdefault("backbone", "hrrpgraphnet++") == "hrrpgraphnet++":
        settings["backbone"] = "hrrpgraphnet++-normalised"
    if model["method"] in _SUPERVISED_METHODS:
        is_named = settings["backbone"] in _SUPERVISED_METHODS
        model["method"] = settings["backbone"] if is_named else "supervised"
        del tensors["model.classifier"]  # It classified the base targets, and inference never used it.
    if model["method"] == "protonet":
        del tensors["model.log_rates"]  # It is empty.
    for name in list(tensors):
        if name.startswith("model.backbone.0."):
            tensors[name.replace(".0.", ".network.", 1)] = tensors.pop(name)
        elif name.startswith(("model.head.", "model.log_")):
            tensors[name.replace(".", ".adaptation.", 1)] = tensors.pop(name)


def _migrate_mfcnet_to_2(settings: Header, tensors: Tensors) -> None:
    settings["guidance"] = "entries"
    settings["distance"] = "euclidean" if "triplet" in settings["loss"] else "wasserstein"
    settings["pole_depth"] = 55.0
    tensors["model.band"] = np.array(settings.pop("band"), float)
    tensors["model.span"] = np.array(settings.pop("span"), float)
    tensors["model.centre"] = tensors["model.prototypes"].mean(0)


def _migrate_recognizer_to_2(header: Header, tensors: Tensors) -> None:
    header["columns"] = None
    if tensors["support.values"].ndim == 3:
        tensors["support.values:complex"] = tensors.pop("support.values")
    if scale := header["support"]["notes"].get("converted from"):
        header["support"]["reading"] = {"scale": scale}


def _migrate_matcher_to_3(model: Header, tensors: Tensors) -> None:
    """Drop the head, and the encoder unless the user trained it. The shipped weights replace them."""
    if model["method"] != "matcher":
        return
    settings = model["settings"]
    # The output of `radarshot pretrain` has no base classes, and is recognized by its weight decay.
    is_trained = settings["steps"] > 0 and (model["base_targets"] or settings["weight_decay"] > 0)
    _drop_tensors(tensors, "model.head." if is_trained else "model.")


def _migrate_recognizer_to_3(header: Header, tensors: Tensors) -> None:
    """Drop the scorer's state and the calibration, so that both are fitted to the examples again."""
    _drop_tensors(tensors, "scorer.")
    _drop_tensors(tensors, "fitted.")
    for echoes in (header[key] for key in ("support", "pool") if key in header):
        calibration, reading = echoes.pop("calibration", None), echoes.get("reading", {})
        echoes["metadata"] = migrate_echo_metadata(calibration, reading, echoes.get("cell_size"))


def _drop_tensors(tensors: Tensors, prefix: str) -> None:
    for name in [name for name in tensors if name.startswith(prefix)]:
        del tensors[name]
