"""Read whom an audit compares: the sensitive columns, and the flags that speak of them."""

from argparse import Namespace
from typing import Any

from skfair_sampling.cli._cells import spellings
from skfair_sampling.cli._cells.names import find_all
from skfair_sampling.cli._cells.values import group_frame, read_scores, read_sensitive
from skfair_sampling.cli._commands.ids import read_groups
from skfair_sampling.cli._formats.source import Source
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError


def read_whom(source: Source, options: Namespace) -> dict[str, Any]:
    """Return the arguments of `audit` that say who is compared."""
    columns = source.columns("sensitive")
    names = [column.name for column in columns]
    bins = _bins(options.bins, names)
    meanings = {
        column.name: read_scores(column, source.where, allow_missing=True)
        if column.name in bins
        else read_sensitive([column], options.case)[0]
        for column in columns
    }
    leaves_out = options.missing == "exclude"
    for name, meaning in meanings.items() if leaves_out else ():
        for value in meaning.values:
            if isinstance(value, str) and value.lower() in spellings.PLACEHOLDERS:
                say(
                    "note",
                    f"{value!r} in {name!r} is a group. To exclude it, pass it as --unknown.",
                )

    def groups_named(terms: list[str] | None, flag: str) -> dict[str, list[Any]]:
        """Read a flag's values. A band goes by its name, or by a number in it."""
        return {
            name: [
                _band(text) if name in bins else spellings.typed(text, meanings[name].values, flag)
                for text in dict.fromkeys(texts)
            ]
            for name, texts in _by_column(terms, names, flag).items()
        }

    references = groups_named(options.reference, "--reference")
    for name, values in references.items():
        if len(set(values)) > 1:
            raise InputError(f"--reference names {len(values)} groups of {name!r}. Choose one.")
    intersections: bool | str | None = None  # the library's choice, which has each column
    if (options.label or options.labels or options.unprivileged) and len(names) > 1:
        intersections = not options.unprivileged if options.each else "only"
    factors = read_sensitive(source.columns("within"), options.case)
    return {
        "sensitive_features": group_frame(list(meanings.values()), source.table),
        "bins": bins,
        "intersections": intersections,
        "reference": {name: values[0] for name, values in references.items()},
        "unprivileged": groups_named(options.unprivileged, "--unprivileged") or None,
        "within": group_frame(factors, source.table) if factors else None,
        "groups": read_groups(
            source.columns("group"), source.table, options, source.where, leaves_out
        ),
        "missing": options.missing,
    }


def _band(text: str) -> Any:
    number = spellings.as_number(text)
    return text.strip().lower() if number is None else number


def _by_column(terms: list[str] | None, names: list[str], flag: str) -> dict[str, list[str]]:
    """Read COLUMN=VALUE terms. With one sensitive column, the value alone will do."""
    values: dict[str, list[str]] = {}
    for term in terms or ():
        # A column's name can hold = too, as one-hot columns' names do.
        spelled = [name for name in names if term.casefold().startswith(f"{name.casefold()}=")]
        name, equals, text = term.partition("=")
        if spelled:
            name = term[: len(max(spelled, key=len))]
            text = term[len(name) + 1 :]
        elif len(names) == 1 and not (equals and name.strip(" <>")):
            name, text = names[0], term
        elif not equals:
            raise InputError(f"{flag} takes COLUMN=VALUE; got {term!r}.")
        try:
            position = find_all({flag: [name]}, names)[flag][0]
        except ValueError as error:
            raise InputError(f"{flag} takes a column of --sensitive. {error}") from None
        values.setdefault(names[position], []).append(text)
    return values


def _bins(terms: list[str], names: list[str]) -> dict[str, list[float]]:
    """Read age=25,40 or age=25 40, or with one sensitive column 25 40."""
    whole: list[str] = []
    for term in terms:
        whole = [*whole, term] if "=" in term or not whole else [*whole[:-1], f"{whole[-1]},{term}"]
    bins = {}
    for name, texts in _by_column(whole, names, "--bins").items():
        try:
            bins[name] = [float(edge) for text in texts for edge in text.split(",") if edge]
        except ValueError:
            raise InputError(
                f"--bins takes numbers, as in {name}=25,40,62; got {','.join(texts)!r}."
            ) from None
    return bins
