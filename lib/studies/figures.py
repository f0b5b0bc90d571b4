"""The studies' figures. Only this module needs matplotlib."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from analyze import whole_adjacency

from ..files import store
from ..gnn.graph import TYPES
from ..gnn.model import Model, graph_of, load_model
from ..gnn.settings import PAPER
from .tables import Study
from .trials import study_instance, test_predictions

MARKERS = "osD^vP*Xhp"
PRESET_ROWS = {"paper preset": "paper preset, reduced", "default preset": "default, network alone"}


def _axes(panels: int) -> tuple[Any, Any]:
    figure = Figure(figsize=(4.6 * panels + 2.2, 4.0), layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def _model_file(study: Study, method: str) -> Path:
    return study.folder / str(study["model"][study["method"] == method][0])


def gap_against_time(study: Study) -> Any:
    figure, (axis,) = _axes(1)
    (n,), largest = list(study.by("n"))[-1]
    for ((method,), part), marker in zip(largest.by("method"), MARKERS, strict=False):
        axis.plot(part.average("seconds"), part.average("gap"), marker, markersize=8, label=method)
    axis.set(
        xscale="log", xlabel="seconds", ylabel="mean gap (%)", title=f"Gap and time, n = {n:g}"
    )
    axis.set_yscale("symlog", linthresh=0.1)
    axis.set_ylim(-0.02, 2 * axis.get_ylim()[1])
    figure.legend(loc="outside right center", frameon=False)
    return figure


def size_and_time(study: Study) -> Any:
    figure, axes = _axes(2)
    for axis, key, title in zip(
        axes, ("seconds", "rows"), ("Seconds", "Rows of the MILP"), strict=True
    ):
        for index, ((method,), part) in enumerate(study.by("method")):
            points = np.array([(n, cell.average(key)) for (n,), cell in part.by("n")]).T
            style = "o--" if "plain" in method else "o-"
            axis.plot(
                *points, style, color=f"C{index // 2}", label=method if key == "rows" else None
            )
        axis.set(yscale="log", xlabel="items n", title=title)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def predicted_against_true(study: Study) -> Any:
    figure, axes = _axes(2)
    for axis, (title, method) in zip(axes, PRESET_ROWS.items(), strict=True):
        sizes, truth, prediction = test_predictions(_model_file(study, method)).T
        points = axis.scatter(truth, prediction, s=5, c=sizes, linewidths=0)
        axis.axline((0, 0), slope=1, color="grey", linewidth=0.7)
        axis.set(xlabel="true φ (scaled)", ylabel="predicted", title=f"Test split, {title}")
        figure.colorbar(points, label="items n")
    return figure


def training_curves(study: Study) -> Any:
    figure, axes = _axes(2)
    for axis, (title, method) in zip(axes, PRESET_ROWS.items(), strict=True):
        _plot_losses(axis, load_model(_model_file(study, method)), f"Training, {title}")
    return figure


def _plot_losses(axis: Any, model: Model, title: str) -> None:
    epochs = np.arange(len(model.history)) + 1
    axis.plot(epochs, model.history, label=("training", "validation"), linewidth=1)
    axis.set(yscale="log", xlabel="epoch", ylabel="loss", title=title)
    axis.legend(frameon=False)


def draw_learning_curve(model: Model, path: Path) -> None:
    figure, (axis,) = _axes(1)
    _plot_losses(axis, model, "Learning curve")
    _save(figure, path)


def _save(figure: Any, path: Path) -> None:
    with store.replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)


def small_graph(items: int = 4) -> Any:
    figure, (axis,) = _axes(1)
    graph = graph_of(study_instance(items, 0.5, 0), PAPER)
    numbers = range(items)
    places: dict[str, list[tuple[float, float]]] = {
        "y": [(j, 2.0) for j in numbers],
        "x": [(j, 0.0) for j in numbers],
        "c": [((items - 1) / 2, 3.0), *((j + 0.4, 1.0) for j in numbers)],
    }
    at = np.array([place for t in TYPES for place in places[t]])
    for a, b in zip(*whole_adjacency(graph).nonzero(), strict=True):
        if a < b:
            axis.plot(*at[[a, b]].T, "--" if b < 2 * items else "-", color="grey", zorder=1)
    names = {"y": "follower variable y", "x": "leader variable x", "c": "follower row c"}
    for t, marker in zip(TYPES, "oos", strict=True):
        axis.scatter(*np.transpose(places[t]), s=220, marker=marker, label=names[t], zorder=2)
    axis.plot([], [], "--", color="grey", label="shortcut")
    axis.annotate("capacity", places["c"][0], (14, -4), textcoords="offset points")
    axis.annotate("x + y ≤ 1", places["c"][-1], (14, -4), textcoords="offset points")
    axis.set(title=f"The graph of a knapsack with {items} items", xlim=(-0.3, items + 0.2))
    axis.set_axis_off()
    figure.legend(loc="outside right center", frameon=False, labelspacing=1.2)
    return figure


def draw_all(studies: dict[str, Study], folder: Path) -> int:
    figures = {"graph": small_graph()}
    if "table1" in studies:
        for draw in (gap_against_time, predicted_against_true, training_curves):
            figures[draw.__name__] = draw(studies["table1"])
    if "formulation" in studies:
        figures["size_and_time"] = size_and_time(studies["formulation"])
    for name, figure in figures.items():
        _save(figure, folder / f"{name}.png")
    return len(figures)
