"""Read what `audit` and `evaluate` are given: the labels and scores, and the sensitive groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, representatives
from skfair_sampling._core.bands import band_of, cut
from skfair_sampling._core.containers import (
    as_array,
    as_table,
    check_rows,
    column_at,
    column_names,
    count_columns,
    count_rows,
    declared_values,
    name_of,
    read_weights,
    take_rows,
)
from skfair_sampling._core.factorize import combine, factorize, is_missing, kind_of
from skfair_sampling._core.labels import ScoresError, is_label_lists, read_labels
from skfair_sampling._core.messages import Advice, listed, suggest
from skfair_sampling._core.parameters import check_number, is_real
from skfair_sampling._core.predictions import Outcomes, read_outcomes
from skfair_sampling._core.scores import (
    SparseColumns,
    as_stored,
    read_scores,
    read_thresholds,
    score_names,
    with_scored_labels,
)
from skfair_sampling._core.sensitive import Columns, Groups, read_groups
from skfair_sampling._core.statistics import Sample
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.text import column_text, group_text, joined, plural, text_of
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._decisions import top_thresholds

MIN_SHARE = 0.02  # of the rows; New York City's Local Law 144 lets smaller groups be left out
MERGED = "(small groups)"  # stands in the place of a group, for the small ones as one
_THE_REST = "everyone else"
_MOST_ENTRIES = 50_000  # groups times labels, over all attributes
_MOST_CELLS = 2_000_000  # those, times the values of `within`
_MOST_NUMBERS = 12  # a numeric attribute with more values than this is better cut into bands


# Labels, decisions and scores


class Label(NamedTuple):
    """One label, or one class against the others. Each array has an entry for each row."""

    truth: BoolArray  # False where it is not known, and everywhere if there are no labels
    decisions: BoolArray | None
    scores: FloatArray | None  # negated if need be, so that a high one means the label
    unknown: BoolArray | None

    def take(self, rows: Any) -> "Label":
        """Return the label of some rows."""
        return Label(self.truth[rows], *(None if own is None else own[rows] for own in self[1:]))

    def known(self, sample: Sample) -> tuple[Sample, BoolArray, Any]:
        """Return the `sample`, the truth and the scores of the rows whose truth is known."""
        if self.unknown is None:
            return sample, self.truth, self.scores
        label = self.take(~self.unknown)
        return sample.only(~self.unknown), label.truth, label.scores


@dataclass(frozen=True)
class Subject:
    """What is judged: some labels, with one source's decisions or scores for them."""

    outcomes: Outcomes
    columns: list[int]  # the labels' positions in `outcomes`
    has_labels: bool
    has_predictions: bool
    source: Any  # the name of the column that the classes came from
    scores: Sequence[FloatArray] | None = None  # for each label, as they were given
    sign: int = 1  # -1 if a low score means the label
    thresholds: list[float] | None = None  # for each label, multiplied by `sign`
    is_paired_by_position: bool = False  # whether named labels got columns that have no names

    @property
    def names(self) -> list[Any]:
        """The labels as the user knows them."""
        return [self.outcomes.names[column] for column in self.columns]

    def text(self, name: Any) -> str:
        """Write a label or a class for a sentence: ``glaucoma``, or ``hired=1``."""
        if self.outcomes.is_matrix:
            return text_of(name, 60) if self.outcomes.is_named else f"label {name}"
        if self.source is not None:
            return f"{text_of(self.source)}={text_of(name, 60)}"
        return f'"{text_of(name, 60)}"' if isinstance(name, str) else f"class {text_of(name)}"

    @property
    def has_decisions(self) -> bool:
        """Whether anything says who is selected."""
        return self.has_predictions or self.thresholds is not None

    @cached_property
    def counted(self) -> Any:
        """An index of the rows whose weight is above 0. Nothing else is ever looked at."""
        return slice(None) if self.outcomes.weights.all() else self.outcomes.weights > 0

    @cached_property
    def weights(self) -> FloatArray | None:
        """Those of the counted rows, at most 1 so that their squares are safe. None if equal."""
        weights = self.outcomes.weights[self.counted]
        return weights / weights.max() if np.ptp(weights) else None

    @cached_property
    def score_range(self) -> tuple[float, float]:
        """The least and the greatest score, which are NaN if there are none."""
        ends = [end for own in self.scores or () for end in (own.min(), own.max())]
        return min(ends, default=np.nan), max(ends, default=np.nan)

    @property
    def has_probabilities(self) -> bool:
        """Whether there are scores, and all are between 0 and 1."""
        return self.score_range[0] >= 0 and self.score_range[1] <= 1

    @cached_property
    def scores_are_decisions(self) -> bool:
        """Whether there are scores, but only 0 and 1."""
        return self.has_probabilities and all(
            np.all(own == own.round()) for own in self.scores or ()
        )

    def labels(self) -> Iterator[Label]:
        """Yield one label at a time, over the counted rows, so that no matrix is ever dense."""
        outcomes = self.outcomes
        true, predicted = (SparseColumns(y.tocsc()) for y in (outcomes.true, outcomes.predicted))
        unknown = None if outcomes.unknown is None else SparseColumns(outcomes.unknown.tocsc())
        for position, column in enumerate(self.columns):
            scores = None if self.scores is None else self.sign * self.scores[position]
            decisions = predicted[column] if self.has_predictions else None
            if scores is not None and self.thresholds is not None:
                decisions = scores >= self.thresholds[position]
            gaps = None if unknown is None else unknown[column]
            yield Label(true[column] & self.has_labels, decisions, scores, gaps).take(self.counted)

    @cached_property
    def decided(self) -> Outcomes:
        """The outcomes, with the thresholds' decisions as their predictions."""
        outcomes, names = self.outcomes, self.names
        if self.scores is None or self.thresholds is None:
            return outcomes
        pairs = zip(self.scores, self.thresholds, strict=True)
        selected = (self.sign * scores >= threshold for scores, threshold in pairs)
        rows = [np.flatnonzero(own) for own in selected]
        starts = np.cumsum([0, *map(len, rows)])
        entries = np.ones(starts[-1], dtype=bool), np.concatenate(rows), starts
        predicted = sparse.csc_array(entries, (outcomes.shape[0], len(names))).tocsr()
        true, unknown = outcomes.true[:, self.columns], outcomes.unknown
        unknown = None if unknown is None else unknown[:, self.columns]
        if len(names) == 1:  # the label and its absence are two classes
            is_absent = ~(true if unknown is None else true + unknown).toarray()
            true = sparse.csr_array(np.hstack([is_absent, true.toarray()]))
            predicted = sparse.csr_array(np.hstack([~predicted.toarray(), predicted.toarray()]))
            unknown, names = None if unknown is None else unknown[:, [0, 0]], [None, *names]
        is_matrix = len(self.names) > 1
        return Outcomes(true, predicted, outcomes.weights, names, is_matrix, unknown=unknown)


def read_subject(
    y_true: Any,
    y_pred: Any,
    y_score: Any,
    *,
    threshold: Any,
    pos_label: Any,
    labels: Any,
    sample_weight: Any,
    selection_rate: float | None = None,
    greater_is_better: bool = True,
    scores_called: str = "y_score",
) -> Subject:
    """Read these arguments of `audit`. At least one of the first three is not None."""
    _check_source_of_decisions(y_pred, y_score, threshold, selection_rate)
    if y_score is None and (labels is not None or not greater_is_better):
        raise InputError(
            f"`{'labels' if greater_is_better else 'greater_is_better'}` says how to read scores, "
            "but there are none. Pass them as `y_score`, or name the outcome with `pos_label`."
        )
    names = None if y_score is None else score_names(y_score, labels, scores_called)
    if y_true is None and y_pred is None:
        outcomes = _without_classes(y_score, names, sample_weight, pos_label)
    else:
        outcomes = _read_classes(y_true, y_pred, y_score, names, sample_weight, pos_label)
    outcomes, columns = outcomes.counting(pos_label)
    source = name_of(y_pred if y_true is None else y_true)
    subject = Subject(outcomes, columns, y_true is not None, y_pred is not None, source)
    if y_score is None:
        return subject

    sides = "y_true" if y_true is not None else "y_pred", scores_called
    read = read_scores(y_score, outcomes, columns, sides, labels)
    sign, thresholds = 1 if greater_is_better else -1, None
    if threshold is not None:
        cuts = read_thresholds(threshold, read, outcomes.names, columns)
        pairs = zip(cuts, read.values, strict=True)
        thresholds = cuts if sign > 0 else [as_stored(-edge, -own) for edge, own in pairs]
    elif selection_rate is not None:
        signed = [sign * own for own in read.values]
        thresholds = top_thresholds(signed, selection_rate, outcomes.weights)
    has_names = any(isinstance(name, str) for name in outcomes.names)
    subject = replace(
        subject,
        scores=read.values,
        sign=sign,
        thresholds=thresholds,
        is_paired_by_position=has_names and names is None and read.n_given > 1,
    )
    if y_true is None and np.isinf(subject.score_range).any():
        raise InputError("`y_score` has an infinite value, and so no mean. Fill in a number.")
    return subject


def _check_source_of_decisions(
    y_pred: Any, y_score: Any, threshold: Any, selection_rate: Any
) -> None:
    """Refuse options that contradict each other, or that lack scores to work on."""
    sources = {"y_pred": y_pred, "threshold": threshold, "selection_rate": selection_rate}
    given = [f"`{name}`" for name, value in sources.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say who is selected. Pass only one of them.")
    if y_score is None and given and y_pred is None:
        raise InputError(f"{given[0]} turns scores into decisions. Pass them as `y_score`.")
    if selection_rate is not None:
        check_number("selection_rate", selection_rate, 0, 1, exclusive=True)


def _read_classes(
    y_true: Any, y_pred: Any, y_score: Any, scored: Any, sample_weight: Any, pos_label: Any
) -> Outcomes:
    """Read labels, decisions or both. If one is not given, the other stands in for it.

    `scored` holds the names of the columns of `y_score`, or is None.
    """
    has_labels = y_true is not None
    name, y = ("`y_true`", y_true) if has_labels else ("`y_pred`", y_pred)
    if not count_rows(y, name):
        raise InputError(f"{name} is empty. Pass at least one row.")
    try:
        labels = read_labels(y, name, unknown=has_labels, unknown_classes=has_labels)
    except ScoresError as error:
        if y_score is not None:
            raise
        raise ScoresError(
            f"{error.cause} To audit a number, such as pay, pass it as `y_score` in place of "
            f"{name}.",
            in_python=error.in_python,
            on_command_line=error.on_command_line,
        ) from None
    if labels.unknown is not None and not labels.names:
        raise InputError(f"Every value of {name} is unknown. Leave it out.")
    labels = with_scored_labels(labels, scored)
    if y_true is None or y_pred is None:
        return read_outcomes(labels, replace(labels, unknown=None), sample_weight, pos_label)
    # Only a categorical column can declare classes that no row has, so it is passed as it is.
    truth = labels if declared_values(y_true) is None else y_true
    return read_outcomes(truth, y_pred, sample_weight, pos_label, unknown_classes=True)


def _without_classes(y_score: Any, names: Any, sample_weight: Any, pos_label: Any) -> Outcomes:
    """Return empty outcomes, with a label for each column of the scores, which have `names`."""
    n_rows, width = count_rows(y_score, "y_score"), count_columns(as_table(y_score)) or 1
    if not n_rows:
        raise InputError("`y_score` is empty. Pass at least one row.")
    if width == 1 and pos_label is not None:
        raise InputError(
            "`pos_label` names a class, but there are only scores. Leave it out. If low scores "
            "are the ones to count, pass `greater_is_better=False`."
        )
    names = names or ([name_of(y_score) or "score"] if width == 1 else None)
    nothing = sparse.csr_array((n_rows, width), dtype=bool)
    weights = read_weights(sample_weight, n_rows, "y_score")
    return Outcomes(nothing, nothing, weights, names or list(range(width)), True, bool(names))


def without_missing(
    given: dict[str, Any], columns: Columns, n_rows: int
) -> tuple[dict[str, Any], Columns, str]:
    """Leave out the rows that have a missing value. Return the rest, and a note on them.

    Parameters
    ----------
    given : dict
        The other arguments of `audit` that have an entry for each row, or are None. A missing
        true label is just unknown: its row stays if it has a decision, a score or other labels.
    columns : list
        The names and the values of the sensitive columns, and of the factors.
    n_rows : int
        How many rows they have.
    """
    searched = [(name or "sensitive_features", column) for name, column in columns]
    is_alone = given["y_pred"] is None and given["y_score"] is None
    for name, values in given.items():
        if values is None:
            continue
        check_rows(values, name, n_rows, "sensitive_features")
        table = as_table(values)
        width = count_columns(table)
        if sparse.issparse(table) or (name.startswith("y_") and is_label_lists(table)):
            continue
        if name == "y_true" and not (is_alone and width in (None, 1)):
            continue
        if width is None:
            searched.append((name_of(values) or name, table))
        else:
            names = column_names(table) or [name] * width
            searched += [(own, column_at(table, i)) for i, own in enumerate(names)]
    missing: dict[Any, BoolArray] = {}
    for name, column in searched:
        if (rows := _is_missing(column)).any():
            missing[name] = rows | missing.get(name, False)
    if not missing:
        return given, columns, "No row has a missing value, so none is left out."
    kept = np.flatnonzero(~np.any(list(missing.values()), axis=0))
    counts = joined([f"{rows.sum():,} in {text_of(name)}" for name, rows in missing.items()])
    if not len(kept):
        raise InputError(f"Every row has a missing value ({counts}), so none is left to audit.")
    return (
        {name: None if own is None else take_rows(own, kept) for name, own in given.items()},
        [(name, take_rows(column, kept)) for name, column in columns],
        f"Left out for a missing value: {plural(n_rows - len(kept), 'row')} ({counts}).",
    )


def _is_missing(column: Any) -> BoolArray:
    if getattr(getattr(column, "dtype", None), "kind", "") == "f":
        return np.isnan(as_array(column).astype(float))
    codes, values = factorize(column)
    return np.array([value is None for value in values], dtype=bool)[codes]


def row_notes(subject: Subject, cluster: IntArray | None) -> Iterator[str]:
    """Say which rows count and how, and how unnamed columns were read. `evaluate` says so too."""
    if subject.is_paired_by_position:
        names = [text_of(name, 60) for name in subject.outcomes.names]
        yield f"The columns of the scores have no names, and are taken to be {joined(names)}."
    if subject.outcomes.unknown is not None:
        counts = subject.outcomes.unknown[:, subject.columns].sum(axis=0)
        selection = "Selection rates use all the rows, and the others" * subject.has_decisions
        if counts.any():
            yield (
                f"The true outcome is unknown in {'up to ' if np.ptp(counts) else ''}"
                f"{plural(counts.max(), 'row')}. {selection or 'The figures use'} only the known "
                "ones, which may be unlike the rest."
            )
    n_rows, n_counted = subject.outcomes.shape[0], int(np.count_nonzero(subject.outcomes.weights))
    if cluster is None:
        yield f"The {n_counted:,} rows are taken to be independent of each other."
    else:
        yield (
            f"The {n_counted:,} rows are in {plural(len(np.unique(cluster)), 'set')} of related "
            "rows. Each set counts as one observation."
        )
    if n_counted < n_rows:
        yield f"Left out for a weight of 0: {plural(n_rows - n_counted, 'row')}."
    if subject.weights is not None:
        yield "The rates are weighted."


# Sensitive groups


@dataclass(frozen=True)
class Attribute(Stored):
    """A sensitive column, the combination of several, or the unprivileged rows and the rest."""

    name: Any  # what the result's tables call it
    columns: tuple[Any, ...]  # the names of those that it is made from
    groups: list[Any]  # plain values, or tuples of them for several columns
    sizes: IntArray  # their rows
    is_pooled: bool = False  # whether they are the unprivileged rows, and everyone else
    chosen: int | None = None  # the reference group, if the user named one
    bands: str = ""  # a sentence on the values that each band holds
    codes: Any = None  # (n_rows,): each row's position in `groups`. No result keeps this.

    @property
    def is_known(self) -> BoolArray:
        """Mark the groups that have no missing value."""
        values = self.groups if len(self.columns) > 1 else zip(self.groups)
        return np.array([None not in own for own in values])

    def is_large(self, min_share: float = MIN_SHARE) -> BoolArray:
        """Mark the groups with at least `min_share` of the rows."""
        return self.sizes / self.sizes.sum() >= min_share

    def is_merged(self, min_share: float) -> BoolArray:
        """Mark the groups under `min_share`, if together they reach it. They then count as one."""
        small = ~self.is_large(min_share)
        return small & (self.sizes[small].sum() / self.sizes.sum() >= min_share)

    @property
    def may_be_reference(self) -> BoolArray:
        """Mark the groups that can be the reference: the large known ones, or else the largest."""
        known = self.is_known if self.is_known.any() else ~self.is_known
        return known & (self.is_large() | (self.sizes == self.sizes[known].max()))

    @property
    def title(self) -> str:
        """The name, as a sentence has it."""
        return column_text(self.name, 80)

    def text(self, group: Any) -> str:
        """Name the group at a position, as ``sex=female``. The merged one comes after the last."""
        if group == len(self.groups):
            return f"{self.title}={MERGED}"
        return group_text(self.columns, self.groups[group])

    def with_sizes(self, marked: BoolArray) -> list[str]:
        """Name the marked groups, each with its number of rows."""
        return [f"{self.text(g)} ({plural(self.sizes[g], 'row')})" for g in marked.nonzero()[0]]

    def notes(self) -> Iterator[str]:
        """Say how the values were read."""
        if self.bands:
            yield self.bands
        if self.groups[-1] is None:
            rows = plural(self.sizes[-1], "row")
            yield f"{self.title} is missing in {rows}, taken as a group of its own."
        if sum(kind_of(group) == "number" for group in self.groups) > _MOST_NUMBERS:
            yield Advice(
                f"{self.title} has {len(self.groups):,} values, each a group. If it is a number "
                "such as an age, cut it into bands with `bins`."
            )


def read_attributes(columns: Columns, bins: Any, reference: Any, rows: Any) -> list[Attribute]:
    """Return an attribute for each sensitive column, over the `rows` that are counted."""
    names = [
        name if name is not None else "group" if len(columns) == 1 else position
        for position, (name, _) in enumerate(columns)
    ]
    if len(set(names)) < len(names):
        raise InputError(f"`sensitive_features` repeats a name: {listed(names)}. Rename a column.")
    edges, references = _by_name(bins, "bins", names), _by_name(reference, "reference", names)
    attributes = []
    for name, (_, column) in zip(names, columns, strict=True):
        read, wanted = read_groups([(name, column)]), references.get(name)
        codes, groups, sentence = read.codes, read.labels, ""
        if name in edges:
            codes, groups, wanted, sentence = _bands(name, column, read, edges[name], wanted)
        codes, present = factorize(codes[rows])
        groups = [groups[code] for code in present]
        chosen = _position(wanted, groups, name) if name in references else None
        sizes = np.bincount(codes)
        attributes.append(Attribute(name, (name,), groups, sizes, False, chosen, sentence, codes))
    return attributes


def _by_name(given: Any, option: str, names: list[Any]) -> dict[Any, Any]:
    """Read an option that is a dict by attribute, or else is for the only attribute."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise InputError(
                f"With the attributes {listed(names)}, {option}={given!r} is ambiguous. Pass a "
                f"dict, such as {{{names[0]!r}: {given!r}}}."
            )
        return {names[0]: given}
    check_attribute_names(given, option, names)
    return dict(given)


def check_attribute_names(given: Any, option: str, names: list[Any]) -> None:
    """Refuse an `option` that has been `given` a name which is none of the attributes' `names`."""
    for name in given:
        if name not in names:
            raise InputError(
                f"`{option}` names {name!r}, which is none of the attributes. "
                + suggest(name, names)
            )


def _bands(
    name: Any, column: Any, read: Groups, bins: Any, reference: Any
) -> tuple[IntArray, list[Any], Any, str]:
    """Cut a `column`, whose distinct values have been `read`, into bands.

    Return each row's band, the bands' names, the `reference` with a number replaced by its band,
    and a sentence on the values that the bands hold.
    """
    codes, names = cut(column, bins, name)
    numbers = np.array(read.labels, dtype=float)
    if is_real(reference):
        reference = names[band_of(reference, column, bins, name)]
    band = codes[representatives(read.codes, len(numbers))]
    held = {names[own]: numbers[band == own] for own in np.unique(band) if names[own]}
    texts = [f'"{text}" holds {own.min():.15g} to {own.max():.15g}' for text, own in held.items()]
    sentence = f"Of the bands of {column_text(name, 80)}, {'; '.join(texts)}." if texts else ""
    return codes, names, reference, sentence


def _position(wanted: Any, groups: list[Any], name: Any) -> int:
    wanted = None if is_missing(wanted) else wanted
    if wanted not in groups:
        raise InputError(
            f"The reference {wanted!r} is no group of {name!r}. {suggest(wanted, groups)}"
        )
    return groups.index(wanted)


def choose_attributes(
    each: list[Attribute], intersections: bool | str, unprivileged: Any
) -> list[Attribute]:
    """Return what is audited, given an attribute for `each` column and the options of `audit`."""
    if not isinstance(intersections, bool | np.bool_) and intersections != "only":
        raise InputError(f'intersections must be True, False or "only"; got {intersections!r}.')
    is_only = intersections == "only" or len(each) == 1
    if intersections and intersections != "only" and len(each) == 1:
        raise InputError(
            "intersections=True combines attributes, but sensitive_features has only one "
            "column. Pass more, or leave it out."
        )
    if unprivileged is None and not intersections:
        return each
    whole = _intersect(each) if len(each) > 1 else each[0]
    if unprivileged is None:
        return [whole] if is_only else [*each, whole]
    if is_only and any(own.chosen is not None for own in each):
        raise InputError(
            "With `unprivileged`, the reference is everyone else. Leave out `reference`, or "
            "`unprivileged`."
        )
    pooled = _pool(whole, unprivileged)
    return [pooled] if is_only else [pooled, *each, *([whole] if intersections else [])]


def check_size(attributes: list[Attribute], n_labels: int, n_strata: int = 1) -> None:
    """Refuse more groups, labels and strata than can be compared in a reasonable time."""
    n_groups = sum(len(attribute.groups) for attribute in attributes)
    if n_groups * n_labels > _MOST_ENTRIES:
        widest = max(attributes, key=lambda attribute: len(attribute.groups))
        raise InputError(
            f"{n_groups:,} groups by {n_labels:,} labels is over the limit of {_MOST_ENTRIES:,}; "
            f"{widest.name!r} alone has {len(widest.groups):,} groups. Cut numbers into bands "
            "with `bins`, leave out ids, or set `pos_label`."
        )
    if n_groups * n_labels * n_strata > _MOST_CELLS:
        raise InputError(
            f"`within` has {n_strata:,} values, which with {n_groups:,} groups and {n_labels:,} "
            f"labels is over the limit of {_MOST_CELLS:,} cells. Use a coarser factor."
        )


def _intersect(each: list[Attribute]) -> Attribute:
    """Return the combination of the attributes.

    Its reference is its largest group that has every reference which the user named.
    """
    codes, n_groups = combine([own.codes for own in each], [len(own.groups) for own in each])
    rows, sizes = representatives(codes, n_groups), np.bincount(codes)
    groups = list(zip(*([own.groups[c] for c in own.codes[rows]] for own in each), strict=True))
    named = [own.codes[rows] == own.chosen for own in each if own.chosen is not None]
    eligible = sizes * np.all(named, axis=0)
    chosen = int(eligible.argmax()) if named and eligible.any() else None
    names = tuple(own.name for own in each)
    return Attribute(" & ".join(map(str, names)), names, groups, sizes, chosen=chosen, codes=codes)


def _pool(whole: Attribute, unprivileged: Any) -> Attribute:
    """Return the rows that `unprivileged` describes, and everyone else as their reference."""
    values = whole.groups if len(whole.columns) > 1 else list(zip(whole.groups))
    is_named = Groups(whole.codes, values, list(whole.columns)).matching(unprivileged)
    if is_named.all() or not is_named.any():
        raise InputError(
            f"{'Every' if is_named.any() else 'No'} row is among those that `unprivileged` names, "
            f"so there is nothing to compare. Name some of {listed(whole.groups)}."
        )
    codes = (~is_named).astype(np.uint8)[whole.codes]
    named = [value for value, is_in in zip(values, is_named, strict=True) if is_in]
    used = list(range(len(whole.columns)))
    if isinstance(unprivileged, Mapping):
        used = [whole.columns.index(name) for name in unprivileged]
    texts = [" or ".join(dict.fromkeys(text_of(value[i]) for value in named)) for i in used]
    column = " & ".join(column_text(whole.columns[i]) for i in used)
    name, sides = f"{column} (pooled)", [" & ".join(texts), _THE_REST]
    if len(values) == 2 and len(whole.columns) == 1:
        name, sides = column, [whole.groups[is_named.argmax()], whole.groups[is_named.argmin()]]
    return Attribute(name, (column,), sides, np.bincount(codes), True, 1, whole.bands, codes)
