import gzip
import re
import subprocess
import sys
from dataclasses import replace

import highspy
import numpy as np
import pulp
import pytest
from helpers import INSTANCES, ROOT, enumerated_optimum, small_knapsack, tiny_bilevel

from lib import (
    InputError,
    evaluate,
    from_arrays,
    from_interdiction,
    from_pulp,
    load_model,
    read,
    read_solution,
    solve,
    write,
)
from lib.bilevel.structure import Structure
from lib.files.instances import find_instances
from lib.files.report import decision_lines, table_header, table_row
from lib.gnn.model import SHIPPED
from lib.learning.dataset_file import fingerprint

KI = "3\n5\n1\n2 3 4\n1 1 1\n3 4 5.5\n"
MPS, AUX = ((INSTANCES / f"depot.{suffix}").read_text() for suffix in ("mps", "aux"))
INDEX_AUX = "N 2\nM 3\nLC 2\nLC 3\nLR 1\nLR 2\nLR 3\nLO 5\nLO 2\nOS 1\n"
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


@pytest.mark.parametrize("habit", HABITS)
def test_mps_as_users_save_it(tmp_path, habit):
    path = saved(tmp_path, MPS=HABITS[habit](MPS), AUX=HABITS[habit](AUX))
    assert same(read(path), read(INSTANCES / "depot.mps"))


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


@pytest.mark.parametrize("sense", ["OBJSENSE MAXIMIZE", "objsense\n max", "*SENSE:Maximize"])
def test_every_spelling_of_a_maximum(tmp_path, sense):
    path = saved(tmp_path, mps=MPS.replace("OBJSENSE\n    MAX", sense), aux=AUX)
    assert same(read(path), read(INSTANCES / "depot.mps"))


def test_a_knapsack_in_shorthand_gets_the_same_oracle_model_and_answer():
    short, plain = read(INSTANCES / "knapsack_shorthand.mps"), read(INSTANCES / "knapsack.ki")
    assert Structure(short).interdiction.is_knapsack
    assert solve(short, refine=0).x.tolist() == solve(plain, refine=0).x.tolist()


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


@pytest.mark.parametrize("which", ["ki", "mps", "aux"])
def test_damaged_files_load_or_give_a_one_line_error(tmp_path, which):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(100):
        texts = {"ki": KI} if which == "ki" else {"mps": MPS, "aux": AUX}
        cut = rng.integers(len(texts[which]))
        junk = rng.choice(["", " ", "\n", "x", "-", "1e999", "0", "@"])
        texts[which] = texts[which][:cut] + junk + texts[which][cut + rng.integers(12) :]
        try:
            read(saved(tmp_path, **texts))
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 33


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


def test_the_network_alone_refuses_a_leader_variable_without_bounds_by_name():
    arrays = {"follower_columns": [1], "follower_rows": [0], "follower_objective": [1]}
    problem = from_arrays([[1, 1]], row_lower=3, objective=[1, 2], names=["own", "hired"], **arrays)
    with pytest.raises(InputError, match="variable own has no upper bound"):
        solve(problem, method="gnn")
    assert solve(problem).values == {"own": 3, "hired": 0}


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
    model.add_sos_group(pulp._rustcore.SosKind.Sos1, "pair", {x: 1, z: 2})
    with pytest.raises(InputError, match="SOS"):
        from_pulp(model, [y], [], y)


def depot_with(tmp_path, aux, mps=MPS):
    return read(saved(tmp_path, mps=mps, aux=aux))


@pytest.mark.parametrize("mark", ["# ", "#", "* ", "// ", "% "])
@pytest.mark.parametrize("aux", [AUX, INDEX_AUX], ids=["sections", "index"])
def test_any_aux_line_may_end_in_a_comment(tmp_path, aux, mark):
    commented = aux.replace("\n", f"  {mark}LO 7 @VARSEND\n")
    assert same(depot_with(tmp_path, commented), read(INSTANCES / "depot.mps"))


@pytest.mark.parametrize("form", ["{}.0", "{}.", "{}.000000000000000000e+00"])
def test_an_index_may_be_saved_as_a_float(tmp_path, form):
    def floated(aux):
        return re.sub(r"(?<= )-?\d+$", lambda number: form.format(number[0]), aux, flags=re.M)

    assert same(depot_with(tmp_path, floated(INDEX_AUX)), read(INSTANCES / "depot.mps"))
    short = INSTANCES / "knapsack_shorthand.mps"
    aux = floated(short.with_suffix(".aux").read_text())
    assert same(depot_with(tmp_path, aux, short.read_text()), read(short))


@pytest.mark.parametrize("names", [("#n", "%s"), ("0.0", "1.0")])
def test_a_name_is_neither_a_comment_nor_an_index(tmp_path, names):
    mps = MPS.replace("order_n", names[0]).replace("order_s", names[1])
    aux = "N 2 M 0 LC {} LC {} LO 5 LO 2 # by name".format(*names)
    assert depot_with(tmp_path, aux, mps).y_names == names


def test_only_mps_needs_highspy_and_no_file_needs_pulp():
    script = f"""
import sys
from lib.files.instances import read
read({str(INSTANCES / "knapsack.ki")!r})
assert not sys.modules.keys() & {{"highspy", "pulp"}}
import highspy
highs = highspy.Highs()
highs.silent()
highs.setOptionValue("threads", 3)
highs.addVariable()
highs.run()
read({str(INSTANCES / "depot.mps")!r})
assert "pulp" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def rows_by_name(problem):
    """Each level's rows, in no order."""
    return [
        sorted(zip(rows.names, rows.matrix.toarray().tolist(), rows.limit, strict=True))
        for rows in (problem.leader, problem.follower)
    ]


def written_rows(problem, path):
    write(problem, path)
    return re.findall(r"^ ([LE] \S+)$", path.read_text("utf-8"), re.M)


def test_row_names_survive_a_file(tmp_path):
    depot = read(INSTANCES / "depot.mps")
    assert written_rows(depot, tmp_path / "p.mps") == [
        "L storage",
        "L north",
        "L south",
        "L demand",
    ]
    assert rows_by_name(read(tmp_path / "p.mps")) == rows_by_name(depot)


def test_an_equality_is_one_row_until_an_edit_makes_it_a_range(tmp_path):
    model, x, z, y = small_model()
    model += x + z == 2, "obj"
    model += x + y == 3, "need"
    model += y <= 8, "most"
    problem, path = from_pulp(model, [y], ["need", "most"], y), tmp_path / "p.mps"
    assert written_rows(problem, path) == ["E obj", "E need", "L most"]
    assert rows_by_name(read(path)) == rows_by_name(problem)
    unnamed = replace(problem, follower=replace(problem.follower, names=None))
    assert written_rows(unnamed, path) == ["E obj", "E r1", "L r2"]
    limit = problem.follower.limit + [1, 0, 0]
    edited = replace(problem, follower=replace(problem.follower, limit=limit))
    assert written_rows(edited, path) == ["E obj", "L need", "L most", "L need~2"]


def two_items(names, row_names, dialect):
    """Interdiction, with the blocking rows out of order. An unbounded x rules out the shorthand."""
    return from_arrays(
        [[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 2, 3], [1, 0, 1, 0]],
        row_upper=[1, 1, 4, 1],
        lower=[-np.inf if dialect == "index" else 0, 0, 0, 0],
        upper=1,
        integer=True,
        objective=[0, 0, 5, 6],
        follower_columns=[2, 3],
        follower_rows=[1, 2, 3],
        follower_objective=[-5, -6],
        names=names,
        row_names=row_names,
    )


@pytest.mark.parametrize("dialect", ["shorthand", "index"])
@pytest.mark.parametrize(
    "names",
    [
        ("bnd", "NAME", "+", "-"),
        ("obj", "rhs", "'MARKER'", "ENDATA"),
        ("_+", "+", "1", "#1"),
        ("a" * 170, "a" * 171, "a" * 150, "語" * 400),
    ],
)
def test_any_name_reads_back_and_suits_the_reader_of_mibs(tmp_path, names, dialect):
    problem, path = two_items(names, names[::-1], dialect), tmp_path / "p.mps"
    write(problem, path)
    assert ("IB" in path.with_suffix(".aux").read_text()) == (dialect == "shorthand")
    again = read(path)
    assert (again.names, rows_by_name(again)) == (names, rows_by_name(problem))
    lines = path.read_bytes().splitlines()
    words = {word for line in lines if line[:1] != b"*" for word in line.split()}
    assert max(map(len, lines)) < 880 and max(map(len, words)) < 160
    assert not words & {b"+", b"-"}


def test_control_characters_leave_a_name(tmp_path):
    write(two_items(["a\0", "b\x07", "c\udc80", "d"], None, "index"), tmp_path / "p.mps")
    assert read(tmp_path / "p.mps").names == ("a_", "b_", "c_", "d")


@pytest.mark.parametrize(
    "text",
    [
        "  a = 2\n  b c = -0.5\n",
        "Name, Value\na, 2\nb c, -0.5\n",
        "a=2\nb c =-0.5\n",
        "=obj= 7\na 2\nb c -0.5 # a note\n",
        "solution status: optimal solution found\nobjective value: 7\na 2 \t(obj:1)\nb c -.5\n",
    ],
)
def test_solutions_as_people_and_miplib_write_them(tmp_path, text):
    assert read_solution(saved(tmp_path, sol=text)) == {"a": 2, "b c": -0.5}


def test_odd_names_in_a_solution(tmp_path):
    values = {"=obj=": 1, "a =": 2, "a": 3, "b 1 # c": 4, "d=e": 5}
    text = "".join(f"{name} {value}\n" for name, value in values.items())
    assert read_solution(saved(tmp_path, sol=text), list(values)) == values
    assert read_solution(saved(tmp_path, sol="#1 = 2\n#2 = 3"), ["#1"]) == {"#1": 2}
    assert read_solution(saved(tmp_path, sol="=obj= 0")) == {}


def test_the_commands_own_output_is_a_solution(tmp_path):
    def printed(x):
        problem = from_interdiction(*[np.ones(len(x))] * 2, 1, 1, len(x))
        result = evaluate(problem, x)
        lines = table_header(1), table_row("p", result, 1), decision_lines(result)
        return saved(tmp_path, sol="\n".join(lines))

    assert read_solution(printed([1, 0, 1])) == {"x0": 1, "x2": 1}
    assert read_solution(printed([0, 0, 0])) == {}
    with pytest.raises(InputError, match="cut short"):
        read_solution(printed([1] * 60))


DEPOT_RELAXED = {"stock_n": 5, "stock_s": 1, "order_n": 5, "order_s": 1}


@pytest.mark.parametrize("style", [0, 1, 4], ids=["raw", "pretty", "sparse"])
@pytest.mark.parametrize("with_duals", [False, True])
def test_solutions_that_highs_writes(tmp_path, style, with_duals):
    highs, path = highspy.Highs(), tmp_path / "p.sol"
    highs.silent()
    highs.setOptionValue("solve_relaxation", with_duals)
    highs.readModel(str(INSTANCES / "depot.mps"))
    highs.run()
    highs.writeSolution(str(path), style)
    assert read_solution(path) == DEPOT_RELAXED


CBC_ROWS = """\
      0 storage                6                      -0
      1 north                  0                      -0
"""
CBC_COLUMNS = """\
      0 stock_n                5                      -2
      1 stock_s                1                      -1
**       2 order_n                5                       7
      3 order_s                1                     4.5
"""


@pytest.mark.parametrize(
    "text",
    [
        "Optimal - objective value 28.50000000\n" + CBC_COLUMNS,
        "Stopped on time - objective value 28.50000000\n" + CBC_ROWS + CBC_COLUMNS,
        "Optimal\xa0–\xa0objective\xa0value\xa028.5\n" + CBC_COLUMNS,  # pasted from a document
        "name,solution\nstock_n,5\nstock_s,1\norder_n,5\norder_s,1\n",
    ],
)
def test_solutions_that_cbc_writes(tmp_path, text):
    assert read_solution(saved(tmp_path, sol=text)) == DEPOT_RELAXED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Infeasible - objective value 52.50000000\n" + CBC_COLUMNS, "CBC says 'Infeasible'"),
        ("Optimal - objective value 1\n 0 a", "line 2: expected a variable"),
        ("Model status\nInfeasible\n# Dual solution values\n# Columns 1\na 1", "no solution"),
        ("Model status\nOptimal\n# Columns 2\na 1\n", "truncated"),
        ("a = 1,5", "'1,5'"),
        ("a =", "line 1"),
    ],
)
def test_a_solvers_file_without_a_solution_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_solution(saved(tmp_path, sol=text))
