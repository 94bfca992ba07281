"""Read what is audited from the table: true labels, predictions and scores."""

from argparse import Namespace
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skfair_sampling._core.labels import ScoresError, check_not_amounts
from skfair_sampling._core.messages import listed
from skfair_sampling._core.predictions import column_order
from skfair_sampling.cli._cells import spellings
from skfair_sampling.cli._cells.columns import Column, only
from skfair_sampling.cli._cells.label_sets import kept_labels, label_frame, label_reader
from skfair_sampling.cli._cells.values import Meaning, gaps, read_classes, read_scores
from skfair_sampling.cli._formats.source import Source
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_IF_BLANK = " To leave such rows out, pass --missing exclude."


def read_what(source: Source, pairings: dict[str, list[str]], options: Namespace) -> dict[str, Any]:
    """Return the arguments of `audit` that say what is audited.

    `pairings` has, for --score and --prediction, the labels that their columns were given to.
    """
    if options.labels:
        y_true, y_pred, known = _label_sets(source, pairings.get("prediction"), options)
    else:
        y_true, y_pred, known = _classes(source, options)
    columns, scores = source.columns("score"), None
    if columns:
        allow_missing = options.missing == "exclude"
        read = [read_scores(column, source.where, allow_missing) for column in columns]
        names = [column.name for column in columns]
        known = known or pairings.get("score", names)
        if "score" in pairings:
            names = [spellings.typed(text, known, "--score") for text in pairings["score"]]
        scores = pd.DataFrame(dict(enumerate(own.array(source.table) for own in read)))
        scores.columns = names
    counted = [spellings.typed(text, known, "--pos-label") for text in options.pos_label or ()]
    return {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_score": scores,
        "threshold": options.threshold,
        "selection_rate": options.top,
        "greater_is_better": not options.low_is_better,
        "pos_label": counted[0] if len(counted) == 1 else counted or None,
        "metrics": options.metrics
        and [name.replace("-", "_") for text in options.metrics for name in text.split(",")],
    }


def _classes(source: Source, options: Namespace) -> tuple[Any, Any, list[Any]]:
    """Return the true and the predicted classes, or None for each, and all that occur."""
    columns = {o: only(source.columns(o)) for o in ("label", "prediction") if source.found[o]}
    if not columns:
        return None, None, []
    filled = list(columns.values())
    if options.missing == "exclude":  # a gap is then left to the library
        filled = list(map(_without_gaps, filled))
    if_score = " To audit a number, pass it as --score."
    read = read_classes(
        filled, options.case, source.where, _IF_BLANK, if_score, allow_unknown="label" in columns
    )
    y = {}
    for (option, column), meaning in zip(columns.items(), read, strict=True):
        value_of = dict(zip(meaning.column.distinct, meaning.values, strict=True))
        values = list(map(value_of.get, column.distinct))
        y[option] = Meaning(column, values).categories(source.table)
        try:  # the library trusts a categorical column to hold classes
            check_not_amounts(list(y[option].cat.categories), len(source.table), "")
        except ScoresError:
            raise InputError(
                f"Column {column.name!r} holds {len(y[option].cat.categories):,} different "
                "numbers, which look like amounts and not like classes. To audit a number, pass "
                f"--score {spellings.shell_words([column.name])} in place of --{option}. If they "
                "are codes, give them a letter."
            ) from None
    known = dict.fromkeys(value for own in y.values() for value in own.cat.categories)
    return y.get("label"), y.get("prediction"), list(known)


def _without_gaps(column: Column) -> Column:
    is_filled = [not is_gap for is_gap in gaps(column)]
    return replace(column, distinct=list(compress(column.distinct, is_filled)))


def _label_sets(
    source: Source, pairing: list[str] | None, options: Namespace
) -> tuple[Any, Any, list[Any]]:
    """Return the true and the predicted labels as frames, and the labels' names."""

    def read(option: str) -> pd.DataFrame:
        columns, flags = source.columns(option), options
        if options.missing == "exclude" and len(columns) > 1:  # a gap is left to the library
            blanks = [v for own in columns for v in compress(own.distinct, gaps(own))]
            unknown = set(map(spellings.key_of, blanks)) - set(
                map(spellings.key_of, options.absent)
            )
            flags = Namespace(**vars(options) | {"unknown": [*options.unknown, *unknown]})
        return label_reader(columns, flags, source.where, keep_all=True).read(source.table)

    true, predicted = read("labels"), read("prediction") if options.prediction else None
    if predicted is not None and len(source.found["prediction"]) == 1:
        true, predicted = _with_the_same_labels(true, predicted, options)
    elif predicted is not None:
        if pairing:
            names = [spellings.typed(text, list(true), "--prediction") for text in pairing]
            predicted = predicted.set_axis(names, axis=1)
        if predicted.shape[1] == true.shape[1]:  # so that --ignore takes a label from both
            order = column_order(list(true), list(predicted), ("--labels", "--prediction"))
            predicted = predicted.iloc[:, order].set_axis(list(true), axis=1)
    kept = kept_labels(list(true), options.ignore)
    if predicted is not None and predicted.shape[1] == true.shape[1]:
        predicted = predicted.iloc[:, kept]
    return true.iloc[:, kept], predicted, [true.columns[i] for i in kept]


def _with_the_same_labels(
    true: pd.DataFrame, predicted: pd.DataFrame, options: Namespace
) -> list[pd.DataFrame]:
    """Read the names of both as one column's values, and give both a column for each."""
    spelled = [str(name) for name in (*true, *predicted)]
    shared = spellings.meanings(spelled, options.case, "--labels with --prediction", are_codes=True)
    ours, theirs = shared[: true.shape[1]], shared[true.shape[1] :]
    if theirs and set(ours).isdisjoint(theirs):
        raise InputError(
            f"The labels are {listed(ours)}, but the predictions are {listed(theirs)}. "
            "Write the labels of both in the same way."
        )
    names = list(dict.fromkeys(shared))
    if unknown := [names[i] for i in kept_labels(names, options.ignore) if names[i] not in ours]:
        say("warning", f"No row truly has {listed(unknown)}, which --prediction names.")
    return [_with_columns(true, ours, names), _with_columns(predicted, theirs, names)]


def _with_columns(frame: pd.DataFrame, own: list[Any], names: list[Any]) -> pd.DataFrame:
    """Rearrange labels called `own` into the columns `names`."""
    places = pd.Index(names, dtype=object).get_indexer(own)
    moves = sparse.eye_array(len(names), format="csr")[places]
    held = frame.sparse.to_coo() if len(own) else sparse.coo_array((len(frame), 0))
    return label_frame((held @ moves).minimum(1), names, np.float32)
