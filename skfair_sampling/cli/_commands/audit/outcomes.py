"""Read what is audited from the table: true labels, predictions and scores."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skfair_sampling._core.outcomes.classes import check_same_classes
from skfair_sampling._core.outcomes.names import _stems
from skfair_sampling._core.wording import listed
from skfair_sampling.cli._cells import spellings
from skfair_sampling.cli._cells import values as _values
from skfair_sampling.cli._cells.columns import only
from skfair_sampling.cli._cells.label_sets import kept_labels, label_frame, label_reader
from skfair_sampling.cli._formats.source import Source
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.evaluation._audit.subject import Subject, read_subject
from skfair_sampling.exceptions import InputError

_IF_BLANK = " To leave such rows out, pass --missing exclude."
_IF_SCORE = " To audit scores, pass them as --score, with --threshold or --top."


def read_outcomes(source: Source, options: Namespace) -> tuple[Subject, Any, tuple[Any, Any]]:
    """Return what the library audits, the class that --pos-label names, and y_true and y_pred."""
    read = _label_sets if options.labels else _classes
    y_true, y_pred, labels, known = read(source, options)
    pos_label = options.pos_label and spellings.typed(options.pos_label, known, "--pos-label")
    scores, threshold = None, options.threshold and options.threshold[0]
    if options.score:
        columns = source.columns("score")
        names = [column.name for column in columns]
        if options.threshold and len(options.threshold) not in (1, len(names)):
            raise InputError(
                f"--threshold has {len(options.threshold)} values, for the scores {listed(names)}. "
                "Give one for all, or one for each."
            )
        order = [0] if len(names) == 1 else _pair(labels, names, "--score")
        if len(names) == 1 and pos_label is None and (options.labels or not _is_binary(known)):
            raise InputError(
                f"Which of {listed(labels)} is {names[0]!r} a score for? Name it with "
                "--pos-label, or give --score a column for each."
            )
        numbers = [_values.read_scores(columns[i], source.where) for i in order]
        scores = np.column_stack([meaning.array(source.table) for meaning in numbers])
        if options.threshold and len(options.threshold) > 1:
            threshold = [options.threshold[i] for i in order]
    subject = read_subject(y_true, y_pred, scores, threshold, options.top, pos_label, None)
    return subject, pos_label, (y_true, y_pred)


def _is_binary(classes: list[Any]) -> bool:
    return set(classes) <= {0, 1} or set(classes) <= {-1, 1}


def _classes(source: Source, options: Namespace) -> tuple[Any, Any, list[Any], list[Any]]:
    """Return the true and the predicted classes, those that are true, and all that occur."""
    columns = [only(source.columns(o)) for o in ("label", "prediction") if source.found[o]]
    read = _values.read_classes(columns, options.case, source.where, _IF_BLANK, _IF_SCORE)
    y = [meaning.categories(source.table) for meaning in read]
    true, predicted = (list(own.cat.categories) for own in (y[0], y[-1]))
    try:
        check_same_classes(true, predicted)
    except ValueError as error:
        could_be_scores = len(predicted) > len(true) and not isinstance(predicted[0], str)
        raise InputError(f"{error}{_IF_SCORE * could_be_scores}") from None
    return y[0], y[1] if options.prediction else None, true, list(dict.fromkeys(true + predicted))


def _label_sets(source: Source, options: Namespace) -> tuple[Any, Any, list[Any], list[Any]]:
    """Return the true and the predicted labels as frames with the same columns, and those."""

    def read(option: str) -> pd.DataFrame:
        reader = label_reader(source.columns(option), options, source.where, keep_all=True)
        return reader.read(source.table)

    frames = [read("labels")]
    if len(source.found["prediction"]) > 1:
        predicted = read("prediction")
        order = _pair(list(frames[0]), list(predicted), "--prediction")
        frames.append(predicted.iloc[:, order].set_axis(list(frames[0]), axis=1))
    elif options.prediction:
        frames.append(read("prediction"))

    # A label is the same one in both, however each spells it.
    spelled = [str(name) for frame in frames for name in frame]
    shared = spellings.meanings(spelled, options.case, "--labels with --prediction", are_codes=True)
    true, predicted = shared[: frames[0].shape[1]], shared[frames[0].shape[1] :]
    if predicted and set(true).isdisjoint(predicted):
        raise InputError(
            f"The labels are {listed(true)}, but the predictions are {listed(predicted)}. "
            "Write the labels of both in the same way."
        )
    every = list(dict.fromkeys(shared))
    names = [every[i] for i in kept_labels(every, options.ignore)]
    if unknown := [name for name in names if name not in true]:
        say("warning", f"No row truly has {listed(unknown)}, which --prediction names.")
    y = [_with_columns(f, own, names) for f, own in zip(frames, (true, predicted), strict=False)]
    return y[0], y[1] if options.prediction else None, names, names


def _with_columns(frame: pd.DataFrame, own: list[Any], names: list[Any]) -> pd.DataFrame:
    """Rearrange labels called `own` into the columns `names`."""
    place = {name: i for i, name in enumerate(names)}
    moves = sparse.dok_array((len(own), len(names)), dtype=bool)
    for i, name in enumerate(own):
        if name in place:
            moves[i, place[name]] = True
    held = frame.sparse.to_coo() if len(own) else sparse.coo_array((len(frame), 0))
    return label_frame(held.astype(bool) @ moves.tocsr(), names)


def _pair(labels: list[Any], columns: list[str], flag: str) -> list[int]:
    """Return the column for each label: by name, as p_oak is for oak, or else in order."""
    if len(columns) != len(labels):
        raise InputError(
            f"{flag} names {len(columns)} columns, for the {len(labels)} labels {listed(labels)}. "
            "Name one for each."
        )
    offered = _stems([column.casefold() for column in columns])
    shortest_first = sorted(range(len(columns)), key=lambda i: len(offered[i]))
    wanted = _stems([str(label).casefold() for label in labels])
    named = [next((i for i in shortest_first if stem in offered[i]), -1) for stem in wanted]
    if sorted(named) == list(range(len(columns))):
        return named
    for position, stem in enumerate(wanted):
        # Numbers prove nothing: the columns may count from 1, and the labels from 0.
        if stem in offered and stem != offered[position] and stem and not stem.isdigit():
            raise InputError(
                f"Only some columns of {flag} are named after a label, so they would be taken "
                f"in order. But {columns[offered.index(stem)]!r} is not in the place of "
                f"{labels[position]!r}. List them in the order {listed(labels)}."
            )
    say(
        "note", f"The columns of {flag} are taken in order: {listed(columns)} for {listed(labels)}."
    )
    return list(range(len(columns)))
