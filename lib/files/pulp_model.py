"""Make a `Bilevel` from a PuLP model, with its products and its followers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse, row_index
from ..core.errors import InputError, expect
from ..core.problem import Bilevel, Stated
from ..core.rows import pulp_name
from .build import from_arrays, with_products, yes_or_no

# Names can collide, but PuLP's hash of a variable is its identity within the model.
type Key = tuple[int, str]

PRODUCTS = "_graph4bilo_products"  # the model's attribute that lists them, by their factors' keys


@dataclass(frozen=True)
class Follower:
    """One of several followers. Its rows are PuLP constraints, as a list or a dict by name.

    They need not have been added to the model. `name` is used in messages.
    """

    variables: Iterable[Any]
    rows: Iterable[Any] | Mapping[str, Any]
    objective: Any
    maximises: bool = False
    name: str | None = None


def product(model: Any, leader_variable: Any, follower_variable: Any) -> Any:
    """A PuLP variable that stands for their product, in either objective or in any row."""
    if not hasattr(model, "add_variable"):
        raise InputError("the first argument of product must be the PuLP model")
    for variable in (leader_variable, follower_variable):
        if not hasattr(variable, "cat"):
            raise InputError(
                f"a factor must be one PuLP variable, not `{variable}`; multiply it out"
            )
    known = vars(model).setdefault(PRODUCTS, {})
    key = _key(leader_variable), _key(follower_variable)
    if key not in known:
        known[key] = model.add_variable(f"{leader_variable.name}*{follower_variable.name}")
    return known[key]


def _key(variable: Any) -> Key:
    return hash(variable), variable.name


def from_pulp(
    model: Any,
    follower_variables: Iterable[Any] | None = None,
    follower_rows: Iterable[Any] = (),
    follower_objective: Any = None,
    follower_maximises: bool = False,
    *,
    followers: Iterable[Follower] | None = None,
) -> Bilevel:
    """A problem from a PuLP model of both levels with the leader's objective.

    Give one follower's variables, names of rows and objective, or else `followers`. Results list
    y in the order of those variables and then the products, and x in the order of
    `model.variables()`. Solving it sets those variables' `varValue`.
    """
    if (followers is None) == (follower_variables is None):
        raise InputError("give either follower_variables, with rows and an objective, or followers")
    if follower_variables is not None:
        names = [follower_rows] if isinstance(follower_rows, str) else list(follower_rows)
        followers = [
            Follower(follower_variables, names, follower_objective, follower_maximises, "")
        ]
    if model.has_sos():
        raise InputError("SOS sets are not supported; state them with binaries")
    if model.objective is None:
        raise InputError("the model has no objective")
    table = Table(model, [followers] if isinstance(followers, Follower) else list(followers or ()))
    rows, variables = table.rows, table.variables
    first_y = int((table.owner < 0).sum())
    problem = from_arrays(
        table.matrix,
        row_lower=[-row.constant if row.sense >= 0 else -np.inf for row in rows],
        row_upper=[-row.constant if row.sense <= 0 else np.inf for row in rows],
        lower=[-np.inf if v.lowBound is None else v.lowBound for v in variables],
        upper=[np.inf if v.upBound is None else v.upBound for v in variables],
        integer=[v.cat != "Continuous" for v in variables],
        objective=table.coefficients([model.objective]).toarray()[0],
        follower_columns=np.arange(first_y, len(variables)),
        follower_rows=table.row_owner >= 0,
        follower_objective=table.profit[first_y:],  # terms in x alone do not move a reply
        maximise=model.sense == -1,
        follower_maximises=True,
        offset=float(model.objective.constant),
        names=[variable.name for variable in variables],
        row_names=table.row_names,
    )
    problem = with_products(problem, table.products)
    stated = Stated(table.sense[first_y:], table.stated[:first_y], table.constant)
    return replace(problem, pulp_variables=tuple(variables), pulp_model=model, stated=stated)


class Table:
    """The model's columns and rows, and whose each is: a follower's number, or else −1."""

    def __init__(self, model: Any, followers: list[Follower]) -> None:
        for follower in followers:
            expect("each of followers", follower, Follower)
        if not followers:
            raise InputError("followers is empty")
        self.labels = [_label(follower, i) for i, follower in enumerate(followers)]
        self._list_columns(model, followers)
        self._list_rows(model, followers)
        self.matrix = self.coefficients(self.rows)
        self._refuse_strangers(self.matrix, self.row_owner, [f"row {n}" for n in self.row_names])
        objectives = self.coefficients([self._objective(f, i) for i, f in enumerate(followers)])
        self._refuse_strangers(
            objectives, np.arange(len(followers)), ["objective"] * len(followers)
        )
        signs = [
            1
            if yes_or_no(f"{label}maximises" if label else "follower_maximises", f.maximises)
            else -1
            for f, label in zip(followers, self.labels, strict=True)
        ]
        self.profit, self.stated = np.array(signs) @ objectives, objectives.sum(axis=0)
        self.sense = np.array(signs, float)[self.owner]
        self.constant = float(sum(map(_constant, followers)))

    def coefficients(self, expressions: Sequence[Any]) -> Sparse:
        entries = []
        for i, terms in enumerate(expressions):
            for variable, coefficient in terms.items():
                if (j := self.column.get(_key(variable))) is None:
                    raise InputError(f"variable {variable.name} is not in the model")
                entries.append((coefficient, i, j))
        values, rows, columns = np.reshape(entries, (-1, 3)).T
        places = rows.astype(int), columns.astype(int)
        matrix = sparse.csr_array((values, places), (len(expressions), len(self.variables)))
        matrix.eliminate_zeros()
        return matrix

    def _list_columns(self, model: Any, followers: list[Follower]) -> None:
        owners, ys = dict[Key, int](), []
        products = vars(model).get(PRODUCTS, {})
        product_keys = set(map(_key, products.values()))
        for i, (follower, label) in enumerate(zip(followers, self.labels, strict=True)):
            what = f"{label}variables" if label else "follower_variables"
            for variable in _listed(follower.variables, "cat"):
                if not hasattr(variable, "cat"):
                    raise InputError(f"{what} must be PuLP variables; for a dict, pass its values")
                if owners.get(key := _key(variable), i) != i:
                    raise InputError(f"{label}{variable.name} is also another follower's variable")
                if key in owners:
                    raise InputError(f"{what} lists a variable twice")
                if key not in product_keys:
                    owners[key] = i
                    ys.append(variable)
        factors = []
        for pair, variable in products.items():
            if sum(key in owners for key in pair) != 1 or product_keys & set(pair):
                raise InputError(
                    f"the product {variable.name} needs a leader's and a follower's variable"
                )
            factors.append(sorted(pair, key=owners.__contains__))
        owners |= {_key(w): owners[y] for w, (_, y) in zip(products.values(), factors, strict=True)}
        xs = [variable for variable in model.variables() if _key(variable) not in owners]
        _refuse_lost_products(xs, {variable.name for variable in ys})
        self.variables = [*xs, *ys, *products.values()]
        self.column = {_key(variable): j for j, variable in enumerate(self.variables)}
        self.owner = np.array([owners.get(key, -1) for key in self.column], int)
        if missing := [key[1] for key, _ in factors if key not in self.column]:
            raise InputError(f"variable {missing[0]} is not in the model")
        self.products = [
            (self.column[_key(w)], self.column[x], self.column[y])
            for w, (x, y) in zip(products.values(), factors, strict=True)
        ]

    def _list_rows(self, model: Any, followers: list[Follower]) -> None:
        """A follower's row that is in the model as well is taken once, as the follower's."""
        self.rows = list(model.constraints())
        self.row_names, owner = [row.name for row in self.rows], [-1] * len(self.rows)
        by_name, by_content = dict[str, list[int]](), dict[object, list[int]]()
        for r, row in enumerate(self.rows):
            by_name.setdefault(row.name, []).append(r)
            by_content.setdefault(_content(row), []).append(r)
        for i, (follower, label) in enumerate(zip(followers, self.labels, strict=True)):
            given = _listed(follower.rows, "sense")
            named = given.items() if isinstance(given, Mapping) else ((None, row) for row in given)
            for number, (name, row) in enumerate(named, 1):
                if isinstance(row, tuple) and len(row) == 2:  # as PuLP names a row
                    row, name = row
                if not label or isinstance(row, str):
                    owner[_row_number(row, by_name, label)] = i
                elif getattr(row, "sense", None) is None:
                    raise InputError(
                        f"{label}row {name or number} is `{row}`, which is no constraint"
                    )
                elif twins := [r for r in by_content.get(_content(row), ()) if owner[r] < 0]:
                    for r in twins:
                        owner[r] = i
                else:
                    self.rows.append(row)
                    self.row_names.append(str(name or row.name or f"follower_{i + 1}_row_{number}"))
                    owner.append(i)
        self.row_owner = np.array(owner, int)

    def _objective(self, follower: Follower, i: int) -> Any:
        if isinstance(follower.objective, int | float):  # it is indifferent
            return {}
        if not hasattr(follower.objective, "items") and not hasattr(follower.objective, "cat"):
            raise InputError(f"{self.labels[i] or 'follower_'}objective must be a PuLP expression")
        return 1 * follower.objective  # a bare variable becomes an expression

    def _refuse_strangers(self, matrix: Sparse, whose: Array, places: list[str]) -> None:
        row, owner = row_index(matrix), self.owner[matrix.indices]
        if len(wrong := np.flatnonzero((whose[row] >= 0) & (owner >= 0) & (owner != whose[row]))):
            r, name = row[wrong[0]], self.variables[matrix.indices[wrong[0]]].name
            raise InputError(
                f"{self.labels[whose[r]]}its {places[r]} holds {name}, which belongs to "
                f"{self.labels[owner[wrong[0]]].removesuffix(': ')}; followers must be independent"
            )


def _constant(follower: Follower) -> float:
    objective = follower.objective
    return float(objective if isinstance(objective, int | float) else (1 * objective).constant)


def _listed(given: Any, attribute: str) -> Any:
    """One variable or row stands for a list of it."""
    return [given] if hasattr(given, attribute) else given


def _label(follower: Follower, i: int) -> str:
    """What a message about it begins with; nothing for the one that is given by arguments."""
    return "" if follower.name == "" else f"follower {follower.name or i + 1}: "


def _content(row: Any) -> object:
    return row.sense, row.constant, frozenset((_key(v), a) for v, a in row.items())


def _row_number(row: Any, by_name: dict[str, list[int]], label: str) -> int:
    """Find a constraint by its name, or by the name from which PuLP made that."""
    name = row if isinstance(row, str) else getattr(row, "name", None)
    if not name:
        raise InputError(f"cannot tell which row `{row}` is; give it a name, and pass that")
    found = by_name.get(name) or by_name.get(pulp_name(name), [])
    if len(found) != 1:
        raise InputError(f"{label}the model has {len(found) or 'no'} constraints named {name!r}")
    return found[0]


def _refuse_lost_products(xs: list[Any], y_names: set[str]) -> None:
    """A copy of a model keeps its variables, but not our list of products."""
    x_names = {variable.name for variable in xs}
    for name in x_names:
        first, _, second = name.partition("*")
        if first in x_names and second in y_names:
            raise InputError(
                f"{name} is no product of this model; call `product` on it, not on a copy"
            )
