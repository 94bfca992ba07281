"""A mixed-integer linear program, in plain lists that can be sent to another process."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

_COST = 2  # its place in a variable's entry


@dataclass
class Program:
    """Variables with costs, whose sum is to be minimised, and linear rows that they meet.

    Attributes
    ----------
    variables : list of [low, high, cost, is_integer]
    rows : list of (variables, factors, sense, value)
    constant : float
        What every solution costs on top.
    """

    variables: list[list[Any]] = field(default_factory=list)
    rows: list[tuple[list[int], list[float], str, float]] = field(default_factory=list)
    constant: float = 0.0

    def add(
        self, low: ArrayLike, high: ArrayLike, cost: ArrayLike = 0, *, integer: bool = False
    ) -> range:
        """Add variables, broadcasting the arguments, and return their positions."""
        start = len(self.variables)
        table = np.column_stack(np.broadcast_arrays(low, high, cost)).astype(float)
        self.variables += [[*entry, integer] for entry in table.tolist()]
        return range(start, len(self.variables))

    def span(self, variable: int) -> tuple[float, float]:
        """Return the least and the greatest value of a variable."""
        low, high, *_ = self.variables[variable]
        return low, high

    def charge(self, variables: Iterable[int], costs: Iterable[Any]) -> None:
        """Add to the costs of variables."""
        for variable, cost in zip(variables, costs, strict=True):
            self.variables[variable][_COST] += float(cost)

    def require(
        self,
        variables: Iterable[Any],
        factors: Iterable[Any],
        sense: Literal["<", "=", ">"],
        value: Any,
    ) -> None:
        """Add a row. Inequalities are not strict, and one with no finite side is left out."""
        if math.isfinite(value):
            row = list(map(int, variables)), list(map(float, factors)), sense, float(value)
            self.rows.append(row)

    @property
    def n_coefficients(self) -> int:
        """The size of the program."""
        return len(self.variables) + sum(len(row[0]) for row in self.rows)
