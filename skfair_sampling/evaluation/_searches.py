"""Choose among a search's candidates by fairness as well as by score, and plot them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling._core.parameters import check_number
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.displays import (
    BLUE,
    GREY,
    ORANGE,
    Display,
    fitted_attribute,
    legend,
    name_ticks,
)
from skfair_sampling._report.text import text_of
from skfair_sampling.exceptions import InputError

_MOST_ANNOTATED = 15
_MOST_FIGURES = 100  # cells of a heat map that still have room for their score


def fairest_within(
    max_drop: float = 0.02, *, score: str = "accuracy", fairness: str = "neg_statistical_parity"
) -> Callable[[Mapping[str, Any]], int]:
    """Make a search's ``refit`` choose the fairest candidate that scores nearly the best.

    Ties go to the higher score, and a candidate with a NaN is never chosen. The fitted search's
    method ``score`` uses the scorer `score`.

    Parameters
    ----------
    max_drop : float, default=0.02
        How far below the best mean `score` the candidate may be.
    score, fairness : str, default="accuracy" and "neg_statistical_parity"
        Two keys of the search's dict of scorers. Greater is better for both.

    Returns
    -------
    callable
        It takes ``cv_results_`` and returns the position of a candidate.

    Examples
    --------
    >>> from skfair_sampling.evaluation import fairest_within
    >>> results = {
    ...     "mean_test_accuracy": [0.83, 0.82, 0.70],
    ...     "mean_test_neg_statistical_parity": [-0.17, -0.05, 0.0],
    ... }
    >>> fairest_within(0.02)(results)
    1
    """
    check_number("max_drop", max_drop, 0)
    return FairestWithin(max_drop, score, fairness)


@dataclass(frozen=True, eq=False)
class FairestWithin(Stored):
    """What `fairest_within` returns. Unlike a closure, it pickles with the search."""

    max_drop: float
    score: str
    fairness: str

    # The method ``score`` of a scikit-learn search evaluates ``scorer_[refit]``, even for a
    # callable. A plain function would raise KeyError there, so this equals the name of its score.
    def __eq__(self, other: object) -> bool:
        return (
            vars(self) == vars(other) if isinstance(other, FairestWithin) else self.score == other
        )

    def __hash__(self) -> int:
        return hash(self.score)

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        """Return the position of the chosen candidate."""
        scores, fairness = (mean_scores(cv_results, n) for n in (self.score, self.fairness))
        floor = np.fmax.reduce(scores) - self.max_drop - 1e-12
        allowed = np.flatnonzero((scores >= floor) & ~np.isnan(fairness))
        if not len(allowed):
            raise InputError(
                f"No candidate within {self.max_drop} of the best {self.score} has a "
                f'{self.fairness} that is not NaN. Set error_score="raise" to see errors, '
                "or use fewer folds so that each has every group."
            )
        return int(max(allowed, key=lambda i: (fairness[i], scores[i])))


def mean_scores(cv_results: Mapping[str, Any], name: str) -> FloatArray:
    """Return each candidate's mean test score for one scorer."""
    prefix = "mean_test_"
    if prefix + name not in cv_results:
        known = [key.removeprefix(prefix) for key in cv_results if key.startswith(prefix)]
        raise InputError(
            f"The search has no scorer {name!r}. {suggest(name, known)} For several, "
            "search with a dict such as scoring=fairness_scorers(...)."
        )
    return np.asarray(cv_results[prefix + name], dtype=float)


class TradeOffDisplay(Display):
    """Fairness against a score over a search's candidates, with the Pareto front.

    Parameters
    ----------
    fairness, scores : array-like of shape (n_candidates,)
        Greater is better for both.
    names : sequence of str
        What to write beside each candidate.
    fairness_name, score_name : str
        The names of the axes.
    chosen : int, default=None
        The position of the candidate to ring.

    Attributes
    ----------
    front : ndarray of bool
        The candidates that no other beats on one axis without losing on the other.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skfair_sampling.evaluation import TradeOffDisplay
    >>> display = TradeOffDisplay([-0.2, -0.1, -0.15], [0.9, 0.8, 0.7], ["0", "1", "2"])
    >>> display.plot().front
    array([ True,  True, False])
    """

    def __init__(
        self,
        fairness: Any,
        scores: Any,
        names: Sequence[str],
        *,
        fairness_name: str = "neg_statistical_parity",
        score_name: str = "accuracy",
        chosen: int | None = None,
    ) -> None:
        self.fairness = np.asarray(fairness, dtype=float)
        self.scores = np.asarray(scores, dtype=float)
        self.names = names
        self.fairness_name = fairness_name
        self.score_name = score_name
        self.chosen = chosen

    @property
    def front(self) -> BoolArray:
        """The candidates that no other beats on one axis without losing on the other."""
        f, s = self.fairness[:, None], self.scores[:, None]
        beaten = (f <= f.T) & (s <= s.T) & ((f < f.T) | (s < s.T))
        return ~beaten.any(axis=1) & ~np.isnan(self.fairness + self.scores)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        fairness: str = "neg_statistical_parity",
        score: str = "accuracy",
        ax: Any = None,
    ) -> Self:
        """Plot the candidates of a fitted search.

        Parameters
        ----------
        estimator : estimator
            A fitted search with a dict of scorers, or a fitted ``DEMVClassifierCV``
            or ``FairThresholdClassifier``.
        fairness, score : str, default="neg_statistical_parity" and "accuracy"
            Two of the search's scorers. The two classifiers bring their own.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        TradeOffDisplay
            The display.
        """
        results = fitted_attribute(estimator, "cv_results_", "search")
        if "strength" in results:
            if (fairness, score) != ("neg_statistical_parity", "accuracy"):
                raise InputError(
                    f"This classifier's curve has its own axes, not {fairness!r} and {score!r}. "
                    "Leave fairness and score out, and set the classifier's options."
                )
            return cls._from_strengths(estimator, results).plot(ax)
        names = [
            ", ".join(f"{name.rpartition('__')[2]}={value}" for name, value in c.items())
            for c in results["params"]
        ]
        return cls(
            mean_scores(results, fairness),
            mean_scores(results, score),
            names,
            fairness_name=fairness,
            score_name=score,
            chosen=getattr(estimator, "best_index_", None),
        ).plot(ax)

    @classmethod
    def _from_strengths(cls, estimator: Any, results: dict[str, Any]) -> Self:
        strengths = results["strength"].tolist()
        metric = GROUP_METRICS[fitted_attribute(estimator, "fairness", "search")]
        score = "score" if "score" in results else "accuracy"
        return cls(
            results["ratio"] if metric.is_ratio else -results["disparity"],
            results[score],
            [f"strength={strength:.3g}" for strength in strengths],
            fairness_name=metric.scorer,
            score_name=score,
            chosen=strengths.index(fitted_attribute(estimator, "strength_", "search")),
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw the candidates. The best corner is the top right.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        ax = self._axes(ax)
        x, y, on_front = self.fairness, self.scores, self.front
        front = np.flatnonzero(on_front)[np.argsort(x[on_front])]
        handles = ax.plot(x[front], y[front], "o-", color=BLUE, label="Pareto front")
        if not on_front.all():
            handles += ax.plot(x[~on_front], y[~on_front], "s", color=GREY, label="beaten")
        if self.chosen is not None:
            ring = {"color": ORANGE, "fillstyle": "none", "ms": 13, "markeredgewidth": 2}
            handles += ax.plot(x[self.chosen], y[self.chosen], "o", label="chosen", **ring)
        ax.margins(x=0.2, y=0.12)
        others = np.flatnonzero(~on_front).tolist() if len(x) <= _MOST_ANNOTATED else []
        self._annotate(ax, [*([] if self.chosen is None else [self.chosen]), *front, *others])
        ax.set_xlabel(f"{self.fairness_name} (fairer to the right)", parse_math=False)
        ax.set_ylabel(self.score_name, parse_math=False)
        legend(ax, handles)
        return self

    def _annotate(self, ax: Any, candidates: list[int]) -> None:
        """Name the candidates in turn, leaving out names that would overlap."""
        ax.autoscale_view()
        points = np.column_stack([self.fairness, self.scores])
        spots = ax.transLimits.transform(points)
        taken: list[int] = []
        for i in candidates:
            name = text_of(self.names[i])
            room = np.abs(spots[taken] - spots[i]) > (0.014 * len(name), 0.06)
            if room.any(axis=1).all() and not np.isnan(points[i]).any():
                taken.append(i)
                where = {"textcoords": "offset points", "ha": "center", "fontsize": "small"}
                ax.annotate(name, points[i], (0, 9), parse_math=False, **where)


class GridDisplay(Display):
    """A heat map of a search over two parameters, by default k and s.

    Parameters
    ----------
    scores : array-like of shape (n_y_values, n_x_values)
        The mean score at each pair of values; NaN where there is none.
    x_values, y_values : sequence
        The values of the two parameters.
    x_name, y_name, score_name : str
        The names of the axes and of the colour bar.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from skfair_sampling.evaluation import GridDisplay
    >>> display = GridDisplay([[0.4, 0.5]], x_values=[300, 0.5], y_values=["auto"]).plot()
    >>> [label.get_text() for label in display.ax_.get_xticklabels()]
    ['300', '0.5']
    """

    def __init__(
        self,
        scores: Any,
        x_values: Sequence[Any],
        y_values: Sequence[Any],
        *,
        x_name: str = "k",
        y_name: str = "s",
        score_name: str = "score",
    ) -> None:
        self.scores = np.asarray(scores, dtype=float)
        self.x_values = x_values
        self.y_values = y_values
        self.x_name = x_name
        self.y_name = y_name
        self.score_name = score_name

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, x: str = "k", y: str = "s", score: str | None = None, ax: Any = None
    ) -> Self:
        """Plot a fitted search. Each cell has the best score over other parameters.

        Parameters
        ----------
        estimator : estimator
            A fitted ``GridSearchCV`` or other search.
        x, y : str, default="k" and "s"
            Two of its parameters, in full or by their last part.
        score : str, default=None
            One of its scorers. None is the only one, or the one that ``refit`` names.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        GridDisplay
            The display.
        """
        results = fitted_attribute(estimator, "cv_results_", "search")
        refit = getattr(estimator, "refit", None)
        refit = refit.score if isinstance(refit, FairestWithin) else refit
        score = score or (refit if isinstance(refit, str) else "score")
        means = mean_scores(results, score)
        # As text, since the int 1 and the float 1.0 are equal but mean different things.
        columns, rows = (_values_of(results["params"], name) for name in (x, y))
        x_values, y_values = (list(dict.fromkeys(values)) for values in (columns, rows))
        scores = np.full((len(y_values), len(x_values)), np.nan)
        cells = [y_values.index(v) for v in rows], [x_values.index(v) for v in columns]
        np.fmax.at(scores, cells, means)
        return cls(scores, x_values, y_values, x_name=x, y_name=y, score_name=score).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the map, with the best score in bold.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        ax = self._axes(ax)
        image = ax.imshow(self.scores, cmap="cividis", origin="lower", aspect="auto")
        ax.figure.colorbar(image, ax=ax).set_label(self.score_name, parse_math=False)
        name_ticks(ax.xaxis, map(str, self.x_values))
        name_ticks(ax.yaxis, map(str, self.y_values))
        ax.set_xlabel(self.x_name, parse_math=False)
        ax.set_ylabel(self.y_name, parse_math=False)
        known = np.argwhere(~np.isnan(self.scores))
        for row, column in known if self.scores.size <= _MOST_FIGURES else ():
            value = self.scores[row, column]
            color = "white" if image.norm(value) < 0.55 else "black"
            weight = "bold" if value == np.nanmax(self.scores) else "normal"
            ax.text(column, row, f"{value:.3f}", ha="center", va="center", c=color, weight=weight)
        return self


def _values_of(candidates: list[dict[str, Any]], name: str) -> list[str]:
    known = list(dict.fromkeys(key for candidate in candidates for key in candidate))
    found = [key for key in known if key == name or key.endswith(f"__{name}")]
    if not found:
        raise InputError(f"The search has no parameter {name!r}. {suggest(name, known)}")
    if len(found) > 1:
        raise InputError(f"{name!r} could be {listed(found)}. Give it in full.")
    return [str(candidate.get(found[0], "not set")) for candidate in candidates]
