"""The scatter plot of the feature space: its trustworthiness beside UMAP's, and its speed."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import ResultRow
from engine import Method, Study, compute_embeddings, compute_projection, load_dataset, train
from engine.analysis.embeddings import iterate_vectors
from engine.analysis.projection import Projection, generate_projections
from engine.analysis.scatter import Scatter, build_scatter
from engine.utils.arrays import l2_normalize
from engine.utils.errors import ignore_progress

_PHOTO_COUNT = 200
_NEIGHBOR_COUNT = 15
_PLOT_SIZE = (900, 800)
_EVENT_COUNT = 100


def compare_with_umap(vectors: np.ndarray, positions: np.ndarray) -> str:
    from sklearn.manifold import trustworthiness
    from umap import UMAP

    result, umap_result = (
        trustworthiness(vectors, layout, n_neighbors=_NEIGHBOR_COUNT)
        for layout in (positions, UMAP(random_state=0).fit_transform(vectors))
    )
    return f"{result:.3f} against UMAP's {umap_result:.3f}"


def project_sample(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit vectors and the final positions of the segments of a sample of the photos."""
    photos = tuple(sorted(study.dataset.photos, key=lambda photo: photo.digest)[:_PHOTO_COUNT])
    study = study.with_dataset(replace(study.dataset, photos=photos))
    projection = compute_projection(study)
    vectors = compute_embeddings(study).vectors[projection.photo_indices, projection.segment_indices]
    return l2_normalize(vectors.astype(np.float32)), projection.positions


def score_added_points(study: Study, projection: Projection) -> ResultRow:
    """Score the last photos by digest, which in a large dataset are outside the sample that t-SNE fits."""
    photos = study.dataset.photos
    photo_indices = sorted(range(len(photos)), key=lambda index: photos[index].digest)[-_PHOTO_COUNT:]
    batches = [batch for _, batch in iterate_vectors(study, "segments", photo_indices, ignore_progress)]
    vectors = np.concatenate([batch[batch.any(axis=2)] for batch in batches]).astype(np.float32)
    positions = projection.positions[np.isin(projection.photo_indices, photo_indices)]
    measure = f"Trustworthiness of {len(vectors):,} segments outside the fitted sample"
    return measure, compare_with_umap(l2_normalize(vectors), positions), "within .01"


def measure_trustworthiness(data_directory: Path) -> Iterator[ResultRow]:
    for name, method in (
        ("msrc21", Method()),
        ("voc2007", Method()),
        ("corel5k", Method("classic", "paper")),
    ):
        dataset = load_dataset(data_directory / name)
        vectors, positions = project_sample(Study(dataset, train(dataset, method)))
        measure = f"Trustworthiness of {len(vectors):,} segments of {name}, {method}"
        yield measure, compare_with_umap(vectors, positions), "within .01"


def measure_speed(data_directory: Path) -> Iterator[ResultRow]:
    dataset = load_dataset(data_directory / "corel5k")
    return measure_study_speed(Study(dataset, train(dataset, Method("classic", "paper"))))


def measure_study_speed(study: Study) -> Iterator[ResultRow]:
    """Measure CPU time with the features cached. A new training key keeps cached projections from use."""
    with tempfile.TemporaryDirectory() as unique_name:
        study = study.with_space(replace(study.space, training_key=unique_name))
    start, method = time.process_time(), study.space.method
    for index, projection in enumerate(generate_projections(study, "segments")):
        scatter = build_scatter(projection, study)
        measure = f"{method}: {'t-SNE' if projection.is_final else 'PCA'} of {len(projection):,} segments"
        yield measure, f"{time.process_time() - start:.1f} s", "" if index else "≤ 3 s"
    start = time.process_time()
    build_scatter(compute_projection(study), study)
    yield f"{method}: the same from the cache", f"{time.process_time() - start:.1f} s", "≤ 3 s"
    yield score_added_points(study, projection)
    for name, milliseconds in measure_gestures(scatter).items():
        yield f"{method}: {name}, 95th percentile", f"{milliseconds:.1f} ms", "≤ 33 ms"


def measure_gestures(scatter: Scatter) -> dict[str, float]:
    """Measure the CPU milliseconds from an input event to the end of the repaint, without a display."""
    from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
    from PySide6.QtGui import QMouseEvent, QWheelEvent
    from PySide6.QtWidgets import QApplication

    from gui.plots.scatter_plot import ScatterPlot

    application = QApplication.instance() or QApplication(["benchmark", "-platform", "offscreen"])
    plot = ScatterPlot(application, lambda point_index: None)
    plot.points_selected.connect(lambda point_indices: plot.set_data(scatter, point_indices, None))
    plot.set_data(scatter, np.zeros(0, int), 0)
    plot.resize(*_PLOT_SIZE)
    plot.show()
    while not plot.view:
        application.processEvents()
    view, button, no_modifier = plot.view, Qt.MouseButton, Qt.KeyboardModifier.NoModifier
    angles = np.linspace(0, 2 * np.pi, _EVENT_COUNT)
    circle = [QPointF(450 + 300 * np.cos(angle), 400 + 300 * np.sin(angle)) for angle in angles]

    def send_mouse_event(kind: QEvent.Type, position: QPointF, held: Qt.MouseButton) -> None:
        application.sendEvent(view.viewport(), QMouseEvent(kind, position, position, held, held, no_modifier))

    def turn_wheel(index: int) -> None:
        delta, phase = QPoint(0, 120 if index % 10 < 5 else -120), Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(circle[0], circle[0], QPoint(), delta, button.NoButton, no_modifier, phase, False)
        application.sendEvent(view.viewport(), event)

    def measure_events(send_event: Callable[[int], object]) -> float:
        durations = []
        for index in range(_EVENT_COUNT):
            start = time.thread_time()
            send_event(index)
            application.processEvents()
            durations.append(time.thread_time() - start)
        return 1000 * float(np.percentile(durations, 95))

    def measure_drag(held: Qt.MouseButton) -> float:
        send_mouse_event(QEvent.Type.MouseButtonPress, circle[0], held)
        milliseconds = measure_events(lambda i: send_mouse_event(QEvent.Type.MouseMove, circle[i], held))
        send_mouse_event(QEvent.Type.MouseButtonRelease, circle[-1], held)
        return milliseconds

    def select_circle(index: int) -> None:
        send_mouse_event(QEvent.Type.MouseButtonPress, circle[0], button.LeftButton)
        for position in circle[::5]:
            send_mouse_event(QEvent.Type.MouseMove, position, button.LeftButton)
        send_mouse_event(QEvent.Type.MouseButtonRelease, circle[-1], button.LeftButton)

    results = {
        "hover": measure_events(
            lambda i: send_mouse_event(QEvent.Type.MouseMove, circle[i], button.NoButton)
        ),
        "zoom": measure_events(turn_wheel),
        "lasso, drawing": measure_drag(button.LeftButton),
        "lasso, selecting": measure_events(select_circle),
    }
    view.zoom_by(1.5)
    results["pan"] = measure_drag(button.MiddleButton)
    plot.close()
    return results
