"""A worked example on the public API: simulate, enroll, identify, evaluate."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import radarshot as rs
from radarshot.evaluation import Evaluation
from radarshot.persistence.atomic import build_overwrite_error
from radarshot.report.evaluation import build_evaluation_report
from radarshot.report.explanation import plot_explanation
from radarshot.report.html_report import Section, write_report
from radarshot.report.semi_supervised import build_pool_section
from radarshot.simulate.motion import moving_targets
from radarshot.simulate.scenes import point_targets

KNOWN_COUNT, UNKNOWN_COUNT, ASPECT_COUNT, SHOTS = 5, 3, 100, 10
POOL_SIZE = 60
GESTURE_COUNT, GESTURE_SHOTS, CLIP_COUNT = 4, 3, 10


@dataclass(frozen=True)
class DemoResult:
    accuracy: float
    """The fraction of the enrolled targets' other echoes that got the right label."""
    rejection_rate: float
    """The fraction of the other targets' echoes that were rejected."""
    evaluation: Evaluation
    pool_evaluation: Evaluation
    """With few labels and a pool of unlabeled echoes."""
    gesture_accuracy: float
    """The fraction of the other clips of simulated gestures whose nearest class was right."""


def run_demo(directory: Path, overwrite: bool = False) -> DemoResult:
    """Write examples.h5, queries.h5, targets.safetensors and report.html to `directory`."""
    marker = directory / ".radarshot-demo"
    if directory.is_dir() and any(directory.iterdir()) and not (marker.exists() or overwrite):
        raise build_overwrite_error(directory, "contains other files, which the demo might replace")
    directory.mkdir(parents=True, exist_ok=True)
    marker.touch()
    echoes = point_targets(KNOWN_COUNT + UNKNOWN_COUNT, ASPECT_COUNT)
    row = np.arange(len(echoes))
    is_known = row < KNOWN_COUNT * ASPECT_COUNT
    is_enrolled = is_known & (row % (ASPECT_COUNT // SHOTS) == ASPECT_COUNT // SHOTS // 2)
    examples, queries = echoes[is_enrolled], echoes[~is_enrolled]
    rs.save(examples, directory / "examples.h5", overwrite=overwrite)
    rs.save(queries, directory / "queries.h5", overwrite=overwrite)

    recognizer = rs.Recognizer().fit(examples)
    recognizer.save(directory / "targets.safetensors", overwrite=overwrite)
    labels = np.array([answer.label for answer in recognizer.identify(queries)])
    accuracy = np.mean((labels == queries.labels)[is_known[~is_enrolled]])
    rejection_rate = np.mean([label is None for label in labels[~is_known[~is_enrolled]]])

    evaluation = rs.evaluate(echoes, episodes=100)
    pool_evaluation = rs.evaluate(echoes, shots=(1, 2, 4), episodes=8, baseline=None, unlabeled=POOL_SIZE)
    explained = queries[np.linspace(20, len(queries) - 20, 4).astype(int)]
    figure = plot_explanation(recognizer.gallery_, explained)
    examples_section = Section("examples", "Four echoes over their nearest examples", figure=figure)
    gesture_accuracy, gesture_section = _identify_gestures()
    write_report(
        build_evaluation_report(
            evaluation,
            "radarshot on simulated targets",
            build_pool_section(pool_evaluation),
            examples_section,
            gesture_section,
        ),
        directory / "report.html",
        overwrite,
    )
    return DemoResult(float(accuracy), float(rejection_rate), evaluation, pool_evaluation, gesture_accuracy)


def _identify_gestures() -> tuple[float, Section]:
    """Enroll a few clips of each simulated gesture. Return the accuracy on the rest, and a plot of two."""
    clips = moving_targets("gestures", GESTURE_COUNT, CLIP_COUNT)
    is_enrolled = np.arange(len(clips)) % CLIP_COUNT < GESTURE_SHOTS
    recognizer = rs.Recognizer().fit(clips[is_enrolled])
    figure = plot_explanation(recognizer.gallery_, clips[~is_enrolled][[0, -1]])
    section = Section("gestures", "Moving targets: two gestures beside their nearest examples", figure=figure)
    return float(recognizer.score(clips[~is_enrolled])), section
