"""Stage 5: turn the studies into tables and figures, with the published values beside ours.

    python analyze.py                    what ablate.py wrote
    python analyze.py my_studies/
    python analyze.py artifacts/model.npz    a model's learning curve, and whether it has helped

Each table is printed, and written into the folder as Markdown and CSV. Figures need matplotlib.
"""

from lib import cli

if __name__ == "__main__":
    cli.begin()  # before the slow imports

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gen_data import label_group, plan
from lib.core.arrays import Array, Sparse
from lib.core.errors import InputError
from lib.files import store
from lib.gnn.batch import Batch
from lib.gnn.graph import TYPES, Graph
from lib.gnn.model import Model, graph_of, load_model
from lib.gnn.network import GraphNetwork
from lib.gnn.settings import PAPER
from lib.learning.examples import error_measures
from lib.studies import published
from lib.studies.tables import Study, Table, interval, load_study, number, spread
from lib.studies.trials import study_instance, test_predictions
lazy from lib.studies.figures import draw_all, draw_learning_curve

SIMILARITY_GRAPHS = 50
PROVERS = ("auto", "exact", "MibS")


def quoted_name(method: str) -> str:
    names = {"paper preset": "Graph4BiLO", "set network": "Neur2BiLO", "MibS": "MibS"}
    return next((name for part, name in names.items() if part in method), "")


def comparison(
    study: Study, title: str, quoted: dict[tuple[str, int], tuple[float, float]]
) -> Table:
    header = ["n", "Method", "Models", "Solutions", "Finished", "Objective", "Gap %", "Seconds"]
    rows = []
    for (n, method), part in study.by("n", "method"):
        proves, solved = part.has("binaries") or method in PROVERS, np.isfinite(part["objective"])
        counts = [str(len(set(part["model"]) - {""}) or ""), f"{solved.sum()} of {len(part)}"]
        gap = part.mean("gap", 2) + ("" if part["reference_proved"].all() else " *")
        means = [number(part["objective"].mean(), 3), gap, part.mean("seconds", 3)]
        theirs = [f"{value:g}" for value in quoted.get((quoted_name(method), n), ())] or ["", ""]
        rows.append([f"{n:g}", method, *counts, part.finished * proves, *means, *theirs])
    note = (
        "Each model and method gets the same instances of a size. Where some have no solution, "
        "the objective is left out and the gap is over the rest. Finished: the MILP, or the "
        "bilevel problem, was solved within the limit. The set network is our rebuild of "
        "Neur2BiLO's, and is solved with CBC."
    )
    if not study["reference_proved"].all():
        note += " Gaps marked * are over the dynamic program's lower bound, not the optimum."
    return Table(title, [*header, "Quoted objective", "Quoted seconds"], rows, note)


def table1(study: Study) -> Iterator[tuple[str, Table]]:
    yield "table1", comparison(study, "Table I: all methods", published.TABLE_1)


def table2(study: Study) -> Iterator[tuple[str, Table]]:
    yield "table2", comparison(study, "Table II: trained on n = 20", published.TABLE_2)


def by_seed(part: Study) -> dict[str, Array]:
    """Each model's test errors, and its means over the instances."""
    columns = {"Objective": "objective", "Gap %": "gap", "Seconds": "seconds"}
    runs = [
        error_measures(test_predictions(part.folder / file), PAPER.huber)
        | {title: run[key].mean() for title, key in columns.items()}
        for (file,), run in part.by("model")
    ]
    return {key: np.array([run[key] for run in runs]) for key in runs[0]}


def table3(study: Study) -> Iterator[tuple[str, Table]]:
    figures = {method: by_seed(part) for (method,), part in study.by("method")}
    rows, differences = [], []
    for (method,), part in study.by("method"):
        ours = map(spread, figures[method].values(), (4, 3, 3, 3, 1, 2), strict=True)
        theirs = published.TABLE_3.get(method.removeprefix("paper: "), ())
        rows.append([method, *ours, part.finished, " / ".join(f"{value:g}" for value in theirs)])
        if method != (deepest := f"{method.partition(':')[0]}: depth 4"):
            mae, gap = (figures[method][key] - figures[deepest][key] for key in ("MAE", "Gap %"))
            differences.append([method, interval(mae, 3), interval(gap, 1)])
    header = ["Network", *figures[method], "Finished"]
    header.append("Quoted Huber / MAE / RMSE / objective / seconds")
    note = "Mean ± standard deviation over seeds. On indep, the search is in a core."
    yield "table3", Table("Table III: depth and broadcast (n = 20, d = 4)", header, rows, note)
    note = "Mean difference, seed by seed, with its 95% confidence interval. Positive is worse."
    yield "depth", Table("Against depth 4", ["Network", "MAE", "Gap, points"], differences, note)

    files = dict.fromkeys(study["model"][study["method"] == "paper: depth 4"])
    runs = [similarities(load_model(study.folder / file)) for file in files]
    rows = []
    for t, quoted in published.TABLE_4.items():
        rows.append([t, *(spread(values, 3) for values in np.transpose([run[t] for run in runs]))])
        rows.append([f"{t} (quoted)", *(number(value, 3) for value in quoted)])
    header = ["Type", *(f"Layer {layer}" for layer in range(5)), "After broadcast"]
    graph = graph_of(study_instance(20, 0.75, 0), PAPER)
    diameter = csgraph.shortest_path(whole_adjacency(graph), unweighted=True).max()
    note = f"The graph's diameter is {diameter:g} (quoted: {published.DIAMETER})."
    yield "table4", Table("Table IV: cosine similarity of same-type nodes", header, rows, note)


def whole_adjacency(graph: Graph) -> Sparse:
    """Which nodes are joined, numbered type by type."""
    counts = [len(graph.features[t]) for t in TYPES]
    first = dict(zip(TYPES, np.cumsum([0, *counts[:-1]]), strict=True))
    ends = [(first[s] + edges[0], first[t] + edges[1]) for (t, s), edges in graph.edges.items()]
    targets, sources = map(np.concatenate, zip(*ends, strict=True))
    return sparse.csr_array((np.ones(len(targets)), (targets, sources)), (sum(counts),) * 2)


def similarities(model: Model) -> dict[str, Array]:
    """Per type and layer, the mean cosine over distinct pairs of nodes in the test graphs."""
    settings, network = model.settings, model.network
    assert isinstance(network, GraphNetwork)
    jobs = plan(settings, model.seed, part=slice(2, 10 * SIMILARITY_GRAPHS, 10))  # the test split
    means: dict[str, list[list[float]]] = {t: [] for t in TYPES}
    for job in jobs:
        x = label_group(settings, model.seed, 0, None, job).x
        states = network.states(Batch([graph_of(job.problem, settings)], [x]))
        for t in TYPES:
            means[t].append([mean_cosine(H[t]) for H in states])
    return {t: np.mean(values, axis=0) for t, values in means.items()}


def mean_cosine(H: Array) -> float:
    """A node whose units are all off has cosine 0 with every other."""
    unit = H / np.maximum(np.linalg.norm(H, axis=1, keepdims=True), 1e-12)
    return float((unit @ unit.T)[np.triu_indices(len(H), 1)].mean())


def formulation(study: Study) -> Iterator[tuple[str, Table]]:
    columns = {"variables": 0, "binaries": 0, "rows": 0, "build_seconds": 3, "solver_seconds": 3}
    rows = [
        [f"{n:g}", method, *map(part.mean, columns, columns.values(), strict=True), part.finished]
        for (n, method), part in study.by("n", "method")
    ]
    header = ["n", "Model", "Variables", "ReLU binaries", "Rows", "Build s", "CBC s", "Finished"]
    note = "Build is everything but CBC's own run, tightening included. d = 4 is trained on n = 20."
    yield "formulation", Table("Plain against reduced", header, rows, note)
    rows = [[what, f"{ours:,}", f"{theirs:,}"] for what, ours, theirs in study.meta["counts"]]
    note = "Apart from x, y, the slack, the prediction and the broadcast's shared sums."
    title = "Size of the unreduced network (n = 100, L = 2, d = 32)"
    yield "counts", Table(title, ["What", "Counted", "Quoted formula"], rows, note)


def penalty(study: Study) -> Iterator[tuple[str, Table]]:
    rows = [
        [method, f"{n:g}", part.mean("gap", 3), part.mean("seconds", 3), part.finished]
        for (method, n), part in study.by("method", "n")
    ]
    header = ["Model", "n", "Gap %", "Seconds", "Finished"]
    yield "lambda", Table("The slack's penalty", header, rows)


def by_size(study: Study, columns: dict[str, str]) -> tuple[list[str], list[list[str]]]:
    """One row a method, with the given columns for each size."""
    header = [f"{title}, n = {n:g}" for (n,), _ in study.by("n") for title in columns.values()]
    rows = [
        [method, *(cell.mean(key, 3) for _, cell in part.by("n") for key in columns)]
        for (method,), part in study.by("method")
    ]
    return ["Network", *header], rows


def ingredients(study: Study) -> Iterator[tuple[str, Table]]:
    columns = {"network_gap": "Alone %", "gap": "Refined %", "seconds": "Seconds"}
    note = "Over budgets of n/4, n/2 and 3n/4. One seed: small differences are noise."
    yield "ingredients", Table("The default preset's ingredients", *by_size(study, columns), note)


def sets(study: Study) -> Iterator[tuple[str, Table]]:
    note = "The network alone, over budgets of n/4, n/2 and 3n/4."
    table = by_size(study, {"gap": "Gap %"})
    yield "sets", Table("Neur2BiLO's set network against the graph network", *table, note)


def asymmetric(study: Study) -> Iterator[tuple[str, Table]]:
    rows = []
    for (method, file), part in study.by("method", "model"):
        _, truth, prediction = test_predictions(study.folder / file).T
        error = part["over_prediction"]
        shares = (number(100 * np.mean(over), 0) for over in (prediction > truth, error > 0))
        sizes = number(error.mean(), 3), number(np.maximum(error, 0).mean(), 3)
        rows.append([method, *shares, *sizes, part.mean("gap", 2)])
    header = ["Loss", "Over on test %", "Over at its choice %", "Mean error there", "Slack"]
    header.append("Gap %")
    note = "Slack is what the optimal reply needs at that x: max(0, φ_G − φ) / largest profit."
    yield "asymmetric", Table("An asymmetric loss (n = 20)", header, rows, note)


ANALYSES: dict[str, Callable[[Study], Iterator[tuple[str, Table]]]] = {
    "table1": table1,
    "table2": table2,
    "table3": table3,
    "formulation": formulation,
    "lambda": penalty,
    "ingredients": ingredients,
    "sets": sets,
    "asymmetric": asymmetric,
}


def main() -> int:
    parser = cli.Parser("analyze", __doc__)
    parser.add_argument("path", nargs="?", help=f"studies or a model; default: {cli.STUDIES}")
    path = parser.parse_args().path or str(cli.STUDIES)
    if path == "shipped" or path.endswith(".npz") or Path(path).is_file():
        return show_model(path)
    return show_studies(Path(path))


def show_model(path: str) -> int:
    model = load_model(path)
    rows = [
        [
            str(epoch),
            number(training, 4),
            number(validation, 4),
            "kept" * (epoch == model.best_epoch),
        ]
        for epoch, (training, validation) in enumerate(model.history, 1)
    ]
    note = "A new round of labels changes both losses." * (model.settings.rounds > 0)
    print(
        Table(
            "Learning curve", ["Epoch", "Training loss", "Validation loss", ""], rows, note
        ).markdown()
    )
    print(model.verdict)
    if rows and path != "shipped" and can_draw():
        draw_learning_curve(model, figure := Path(path).with_suffix(".curve.png"))
        cli.say(f"Wrote {figure}.")
    return 0


def can_draw() -> bool:
    if not (found := importlib.util.find_spec("matplotlib")):
        cli.say("Figures need the `plot` extra: pip install matplotlib")
    return bool(found)


def show_studies(folder: Path) -> int:
    files = {name: folder / f"{name}.npz" for name in ANALYSES}
    studies = {name: load_study(path) for name, path in files.items() if path.exists()}
    if not studies:
        raise InputError(
            f"{folder} holds no study; first run {cli.command('ablate', '--out', folder)}"
        )

    with suppress(OSError):  # on a full disk, the tables can still be printed
        store.check_writable(folder / f"{next(iter(studies))}.md")

    tables = {}
    for name, study in studies.items():
        for stem, table in ANALYSES[name](study):
            if study.meta["settings"]["quick"]:
                table.title += " [quick run]"
            print(table.markdown())
            tables[stem] = table
    for stem, table in tables.items():
        table.save(folder / stem)

    drawn = draw_all(studies, folder) if can_draw() else 0
    cli.say(f"Wrote {len(tables)} tables (.md and .csv) and {drawn} figures in {folder}.")
    cli.say(f"Next, for your own problems: {cli.command('embed_solve', 'PATH')}")
    return 0


if __name__ == "__main__":
    cli.run(main)
