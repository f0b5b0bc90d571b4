import gzip
import importlib.util
import sys

import numpy as np
import pulp
import pytest
from helpers import INSTANCES, enumerated_optimum, small_knapsack, tiny_bilevel

from lib import InputError, from_arrays, from_pulp, load_model, read, solve, write
from lib.bilevel.interdiction import Knapsack, follower_of
from lib.files.instances import find_instances
from lib.gnn.model import SHIPPED
from lib.learning.dataset import fingerprint

needs_mps = pytest.mark.skipif(not importlib.util.find_spec("highspy"), reason="no `mps` extra")
KI = "3\n5\n1\n2 3 4\n1 1 1\n3 4 5.5\n"
MPS, AUX = ((INSTANCES / f"depot.{suffix}").read_text() for suffix in ("mps", "aux"))
HABITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "no final newline": str.rstrip,
}


def saved(folder, **texts):
    for suffix, text in texts.items():
        (folder / f"café problem.{suffix}").write_bytes(text.encode())
    return folder / f"café problem.{next(iter(texts))}"


def same(first, second):
    return fingerprint([first]) == fingerprint([second])


def test_ki_lines_mean_capacity_budget_weights_costs_profits(tmp_path):
    result = solve(read(saved(tmp_path, ki=KI + "group ours\n")), method="exact")
    assert (result.objective, result.x.sum()) == (5.5, 1)


@pytest.mark.parametrize("habit", HABITS)
def test_ki_as_users_save_it(tmp_path, habit):
    assert same(read(saved(tmp_path, KI=HABITS[habit](KI))), read(saved(tmp_path, ki=KI)))


@needs_mps
@pytest.mark.parametrize("habit", HABITS)
def test_mps_as_users_save_it(tmp_path, habit):
    path = saved(tmp_path, MPS=HABITS[habit](MPS), AUX=HABITS[habit](AUX))
    assert same(read(path), read(INSTANCES / "depot.mps"))


@needs_mps
@pytest.mark.parametrize(
    "aux",
    [
        "N 2\nM 3\nLC 3\nLC 2\nLR 1\nLR 2\nLR 3\nLO -2\nLO -5\nOS -1\n",
        "N 2 M 3 LC order_n LC order_s LR north LR south LR demand LO 5 LO 2 OS 1",
        "N 2\nM 3\nOS 1\n@VARSBEGIN\norder_n 5\norder_s 2\n@CONSTSBEGIN\nnorth\nsouth\ndemand\n",
        AUX.replace("CONSTRS", "CONSTR").replace("depot\n", "two depots\n# a comment\n"),
    ],
)
def test_dialects_describe_the_same_problem_also_gzipped(tmp_path, aux):
    (tmp_path / "d.mps.gz").write_bytes(gzip.compress(MPS.encode()))
    (tmp_path / "d.txt").write_text(aux)
    assert same(read(tmp_path / "d.mps.gz"), read(INSTANCES / "depot.mps"))


@needs_mps
@pytest.mark.parametrize("sense", ["OBJSENSE MAXIMIZE", "objsense\n max", "*SENSE:Maximize"])
def test_every_spelling_of_a_maximum(tmp_path, sense):
    path = saved(tmp_path, mps=MPS.replace("OBJSENSE\n    MAX", sense), aux=AUX)
    assert same(read(path), read(INSTANCES / "depot.mps"))


@needs_mps
def test_a_knapsack_in_shorthand_gets_the_same_oracle_model_and_answer():
    short, plain = read(INSTANCES / "knapsack_shorthand.mps"), read(INSTANCES / "knapsack.ki")
    assert isinstance(follower_of(short), Knapsack)
    assert solve(short, refine=0).x.tolist() == solve(plain, refine=0).x.tolist()


@needs_mps
def test_written_problems_read_back_with_the_same_optimum(tmp_path):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        problem = tiny_bilevel(rng) if seed % 4 else small_knapsack(rng, 4)
        write(problem, tmp_path / "p.mps")
        before, after = enumerated_optimum(problem), enumerated_optimum(read(tmp_path / "p.mps"))
        assert after == (None if before is None else pytest.approx(before))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "truncated"),
        (KI[:-8], "ends before the profits"),
        (KI.replace("2 3 4", "2 3"), "line 4 .*count of 3, found 2"),
        (KI.replace("5.5", "nan"), "line 6 .*nan"),
        (KI.replace("5.5", "5,5"), "line 6 .*5,5"),
        (KI.replace("2 3", "-2 3"), "non-negative"),
        (KI.replace("5.5", "1e300"), "exceeds the limit"),
        ("1000000000\n" + KI[2:], "exceed the limit"),
    ],
)
def test_bad_ki_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"café problem.ki: .*{cause}"):
        read(saved(tmp_path, ki=text))


@needs_mps
@pytest.mark.parametrize(
    ("mps", "aux", "cause"),
    [
        (MPS[:500], AUX, "truncated"),
        (MPS.replace("4.5", "4,5"), AUX, "line 20: '4,5'"),
        (MPS.replace("4.5", "NaN"), AUX, "NaN"),
        (MPS.replace("order_n   demand", "order_n   typo  "), AUX, "typo"),
        (MPS.replace("COLUMNS", "LAZYCONS\n L  lazy\nCOLUMNS"), AUX, "section LAZYCONS"),
        (MPS.replace("'INTORG'", "'SOSORG'"), AUX, "'SOSORG' is not supported"),
        (MPS.replace("ENDATA", "ENDATA\nQUADOBJ\n order_n order_n 1"), AUX, "section QUADOBJ"),
        (MPS.replace(" L  south", " L  north"), AUX, "row 'north' is listed twice"),
        (MPS.replace("BOUNDS", "    rhs2 north 1\nBOUNDS"), AUX, "RHS has a second set, 'rhs2'"),
        (MPS.replace("bound     order_n", "other order_n"), AUX, "BOUNDS has a second set"),
        (MPS.replace("bound     order_n", "bound stock_n"), AUX, "'stock_n' is given twice"),
        (MPS.replace("order_n   demand", "order_n north"), AUX, "'north' is given twice"),
        (MPS.replace("order_s   demand", "stock_n demand"), AUX, "'stock_n' stands .* twice"),
        (MPS.replace("ROWS", "OBJNAME storage\nROWS"), AUX, "OBJNAME 'storage' must name an N"),
        (MPS, AUX.replace("order_s 2", "other 2"), "no column named 'other'"),
        (MPS.replace("bound     order_n", "bound     odrer_n"), AUX, "'odrer_n' is missing"),
        (MPS.replace(" L  storage", " N  spare\n L  storage"), "N 1 M 1 LC 2 LR 1 LO 1", "N row"),
        (MPS, AUX.replace("south\n", ""), "M is 3, but 2 rows"),
        (MPS, "N 1 M 1 LC 9 LR 1 LO 1", "index 9 is out of range"),
        (MPS, "N 1 M 1 LC 2 LR -1 LO 1", "index -1 is out of range"),
        (MPS, "N 1 M 1 LC 2 LR 1 LO 1 4", "unexpected '4'"),
    ],
)
def test_bad_mps_or_aux_names_the_file_and_the_cause(tmp_path, mps, aux, cause):
    with pytest.raises(InputError, match=f"café problem.mps: .*{cause}"):
        read(saved(tmp_path, mps=mps, aux=aux))


@pytest.mark.parametrize(
    "which", ["ki", *(pytest.param(s, marks=needs_mps) for s in ("mps", "aux"))]
)
def test_damaged_files_load_or_give_a_one_line_error(tmp_path, which):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        texts = {"ki": KI} if which == "ki" else {"mps": MPS, "aux": AUX}
        cut = rng.integers(len(texts[which]))
        junk = rng.choice(["", " ", "\n", "x", "-", "1e999", "0", "@"])
        texts[which] = texts[which][:cut] + junk + texts[which][cut + rng.integers(12) :]
        try:
            read(saved(tmp_path, **texts))
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 100


def test_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    with pytest.raises(InputError, match="pip install highspy"):
        read(INSTANCES / "depot.mps")


def test_folders_yield_instances_only(tmp_path):
    for name in ("b.KI", "a.mps.gz", "a.aux", "._b.ki", "notes.csv"):
        (tmp_path / name).touch()
    assert find_instances([str(tmp_path)]) == [str(tmp_path / "a.mps.gz"), str(tmp_path / "b.KI")]


def test_a_bound_that_only_the_leaders_rows_imply_does_not_bind_the_follower():
    # The follower takes y = 2x; the leader's y ≤ 3 must rule out x = 2, not cap the reply.
    problem = from_arrays(
        [[0, 1], [-2, 1]],
        row_upper=[3, 0],
        upper=[2, np.inf],
        integer=True,
        objective=[-1, -1],
        follower_columns=[1],
        follower_rows=[1],
        follower_objective=[-1],
    )
    assert solve(problem, method="exact").objective == -3


def test_pulp_model_gives_the_published_optimum():
    model = pulp.LpProblem("moore_bard", pulp.LpMaximize)
    y, x = (model.add_variable(name, 0, cat="Integer") for name in "ab")
    model += x + 10 * y + 100
    rows = [20 * y - 25 * x <= 30, x + 2 * y <= 10, 2 * x - y <= 15, 2 * x + 10 * y >= 15]
    for i, row in enumerate(rows):
        model += row, f"row{i}"
    problem = from_pulp(model, [y], [f"row{i}" for i in range(4)], y)
    assert solve(problem, method="exact").objective == 122


def test_bad_model_files_name_the_cause(tmp_path):
    with np.load(SHIPPED) as archive:
        arrays = dict(archive)
    changes = {
        "newer": {"format_version": 99},
        "holds a dataset": {"kind": "dataset"},
        "NaN": {"offset.bias": [np.nan] * 12},
        "corrupt": {"offset.bias": [1, 2]},
    }
    path = tmp_path / "model.npz"
    for cause, change in changes.items():
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=f"model.npz: .*{cause}"):
            load_model(path)
    path.write_bytes(SHIPPED.read_bytes()[:2000])
    with pytest.raises(InputError, match="corrupt"):
        load_model(path)


@needs_mps
def test_the_network_alone_refuses_a_leader_variable_without_bounds_by_name():
    arrays = {"follower_columns": [1], "follower_rows": [0], "follower_objective": [1]}
    problem = from_arrays([[1, 1]], row_lower=3, objective=[1, 2], names=["own", "hired"], **arrays)
    with pytest.raises(InputError, match="variable own has no upper bound"):
        solve(problem, method="gnn")
    assert solve(problem).values == {"own": 3, "hired": 0}


@needs_mps
@pytest.mark.parametrize(
    "change",
    [
        ("stock_n", "NAME"),
        ("storage", "RHS"),
        ("    rhs  ", " "),
        ("bound     ", ""),
        ("north     1\n    order_n   demand", "north 1 demand"),
        ("\n    ", "\n"),
    ],
)
def test_odd_names_and_layouts_change_nothing(tmp_path, change):
    path = saved(tmp_path, mps=MPS.replace(*change), aux=AUX)
    assert same(read(path), read(INSTANCES / "depot.mps"))


def small_model(names=("x", "z", "y")):
    """max x + 2z + y, where the follower minimises y ≥ 3 − x: 5, against 13 if it maximised."""
    model = pulp.LpProblem("small", pulp.LpMaximize)
    x, z, y = map(model.add_variable, names, (0, 0, 0), (2, 1, 9), ["Integer"] * 3, strict=True)
    model += x + 2 * z + y
    return model, x, z, y


@needs_mps
@pytest.mark.parametrize("with_objsense", [False, True])
def test_a_maximum_from_the_installed_pulp_stays_a_maximum(tmp_path, with_objsense):
    model, x, _, y = small_model()
    model += x + y >= 3, "need"
    model.writeMPS(str(tmp_path / "m.mps"), with_objsense=with_objsense)
    (tmp_path / "m.aux").write_text("N 1 M 1 LC y LR need LO 1")
    assert solve(read(tmp_path / "m.mps"), method="exact").objective == 5


@pytest.mark.parametrize("own, other", [("a/b", "a_b"), ("a_b", "a/b"), ("a b-c>d", None)])
def test_pulp_rows_and_variables_with_like_names_stay_apart(own, other):
    model, x, _, y = small_model(("v-1", "v 1", "v_1"))
    model += x + y >= 3, own
    model += x <= 1, other
    model += y <= 8
    result = solve(from_pulp(model, [y], [own], y), method="exact")
    assert (result.objective, len(result.x)) == (5, 2)


def test_unnamed_pulp_rows_are_found_by_the_constraint_itself():
    model, x, _, y = small_model()
    model += x + y >= 3
    model += x <= 1
    assert solve(from_pulp(model, [y], model.constraints()[:1], y), method="exact").objective == 5
    with pytest.raises(InputError, match="give it a name"):
        from_pulp(model, [y], [x + y >= 3], y)


def test_pulp_senses_and_sos_sets_are_not_misread():
    model, x, z, y = small_model()
    assert from_pulp(model, [y], [], y, follower_maximises=pulp.LpMaximize).q.tolist() == [1]
    with pytest.raises(InputError, match="True or False"):
        from_pulp(model, [y], [], y, follower_maximises=pulp.LpMinimize)
    if hasattr(model, "sos1"):
        model.sos1["pair"] = {x: 1, z: 2}
    else:
        model.add_sos_group(pulp._rustcore.SosKind.Sos1, "pair", {x: 1, z: 2})
    with pytest.raises(InputError, match="SOS"):
        from_pulp(model, [y], [], y)
