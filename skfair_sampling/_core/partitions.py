"""Count and draw over Dask partitions. Only the cells ever reach the client.

The tasks are added to the collections' graphs as they stand. Dask's optimiser may merge
partitions differently for counting and for drawing, which would misplace the quotas.
"""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from scipy import sparse

from skfair_sampling._core.arrays import IntArray, representatives, total_by
from skfair_sampling._core.borrowed import empty_partition
from skfair_sampling._core.cells import Cells, count_cells, draw_rows, split_quotas
from skfair_sampling._core.containers import check_rows, count_rows, is_dask, take_rows
from skfair_sampling._core.labels import Labels, check_plausible, read_labels
from skfair_sampling._core.sensitive import Columns, find_columns, locate_columns
from skfair_sampling.exceptions import InputError, InputTypeError

_NOTHING = np.zeros(0, dtype=np.int64)


class _Summary(NamedTuple):
    """A partition's cells: the size of each, and one row that stands for it."""

    sizes: IntArray
    y: Any
    columns: Columns
    distinct_y: Any  # each distinct row of y, since a cell's rows may differ in unknown labels


def resample_partitions(
    X: Any,
    y: Any,
    sensitive_columns: Any,
    sensitive_features: Any,
    plan: Callable[[Cells], IntArray],
    rng: np.random.Generator,
) -> tuple[Any, Any]:
    """Count now, call `plan`, and return X and y with a lazy draw of its quotas."""
    given = {"X": X, "y": y, "sensitive_features": sensitive_features}
    inputs = _aligned({name: data for name, data in given.items() if data is not None})
    token = uuid.uuid4().hex
    positions = None
    if sensitive_columns is not None:
        table = inputs[0] if isinstance(X, da.Array) else empty_partition(X)
        positions = [position for _, position in locate_columns(table, sensitive_columns)]

    narrow, narrow_positions = _needed_columns(inputs, positions)
    graph, keys = _graph_and_keys(narrow)
    count = partial(_summarise, narrow_positions)
    counts = {(f"count-{token}", i): (count, *own) for i, own in enumerate(keys)}
    gather = {f"cells-{token}": (list, list(counts))}
    summaries = Delayed(f"cells-{token}", graph | counts | gather).compute()
    cells, places = _merge(summaries)
    parts = zip(places, (summary.sizes for summary in summaries), strict=True)
    shares = list(split_quotas(plan(cells), cells.sizes, parts, rng))

    graph, keys = _graph_and_keys(inputs)
    pairs = [(f"resampled-{token}", i) for i in range(len(keys))]
    for key, own, summary, share in zip(pairs, keys, summaries, shares, strict=True):
        seed = int(rng.integers(2**63))
        graph[key] = (partial(_draw, positions, summary.sizes, share, seed), *own)
    return _unpair(inputs[:2], graph, pairs, tuple(int(share.sum()) for share in shares))


# The collections and their graphs


def _aligned(inputs: dict[str, Any]) -> list[Any]:
    """Check that the collections match, and give arrays one block a partition."""
    aligned: list[Any] = []
    for name, data in inputs.items():
        if not is_dask(data) or not hasattr(data, "ndim"):
            raise InputTypeError(
                f"{name} is of type {type(data).__name__}, but with Dask all of "
                f"{', '.join(inputs)} must be Dask frames or arrays. Convert it with "
                "dask.dataframe.from_pandas or dask.array.from_array."
            )
        if isinstance(data, da.Array):
            chunks: dict[int, Any] = dict.fromkeys(range(1, data.ndim), -1)
            if (
                aligned
                and isinstance(aligned[0], da.Array)
                and data.shape[0] == aligned[0].shape[0]
            ):
                chunks[0] = aligned[0].chunks[0]
            data = data.rechunk(chunks) if chunks else data
        aligned.append(data)
        if data.npartitions != aligned[0].npartitions:
            raise InputError(
                f"{name} has {data.npartitions} partitions but X has "
                f"{aligned[0].npartitions}. Partition them alike, or take both from one frame."
            )
    return aligned


def _needed_columns(inputs: list[Any], positions: list[int] | None) -> tuple[list[Any], Any]:
    """Cut X down to the sensitive columns at `positions`. Return where they then are."""
    X, *others = inputs
    if positions is None:
        X = others[0]  # y stands in for it, and the draw checks that they are equally long
    elif hasattr(X, "columns") and X.columns.is_unique:
        X, positions = X.iloc[:, positions], list(range(len(positions)))
    # `simplify` hands the choice of columns to the reader and, unlike `optimize`, merges no
    # partitions. It can skip the files that a filter rules out, and then it is not used.
    narrow = [data if isinstance(data, da.Array) else data.simplify() for data in (X, *others)]
    unchanged = all(data.npartitions == X.npartitions for data in narrow)
    return narrow if unchanged else [X, *others], positions


def _graph_and_keys(collections: list[Any]) -> tuple[dict[Any, Any], list[tuple[Any, ...]]]:
    """Return the collections' tasks, and for each partition its key in each of them."""
    graph = {key: task for data in collections for key, task in data.__dask_graph__().items()}
    return graph, list(zip(*(flatten(data.__dask_keys__()) for data in collections), strict=True))


def _unpair(
    inputs: list[Any], graph: dict[Any, Any], pairs: list[Any], lengths: tuple[int, ...]
) -> tuple[Any, Any]:
    """Return collections like X and y, given the tasks that yield their partitions as pairs.

    Two frames come from one parent, which is how Dask knows that their partitions belong
    together. Else ``X.assign(y=y)`` would join on an index that repeats.
    """
    name, parent, unpaired = pairs[0][0], None, []
    for side, data in enumerate(inputs):
        empty = empty_partition(data)
        if isinstance(data, da.Array):
            keys = [(f"{side}-{name}", *key[1:]) for key in flatten(data.__dask_keys__())]
            tasks = {key: (getitem, pair, side) for key, pair in zip(keys, pairs, strict=True)}
            chunks = (lengths, *data.chunks[1:])
            unpaired.append(da.Array(graph | tasks, keys[0][0], chunks, meta=empty))
            continue
        import dask.dataframe as dd

        if parent is None:
            parent = dd.from_graph(graph, empty, data.divisions, pairs, name)
        unpaired.append(parent.map_partitions(getitem, side, meta=empty, enforce_metadata=False))
    return unpaired[0], unpaired[1]


# What the workers do with each partition


def _summarise(sensitive_columns: Any, X: Any, y: Any, *features: Any) -> _Summary:
    sizes, codes, columns, distinct = _count(sensitive_columns, X, y, *features)
    rows = representatives(codes, len(sizes))
    columns = [(name, take_rows(column, rows)) for name, column in columns]
    return _Summary(sizes, take_rows(y, rows), columns, take_rows(y, distinct))


def _draw(
    sensitive_columns: Any, counted: IntArray, quotas: IntArray, seed: int, *data: Any
) -> tuple[Any, Any]:
    """Return one partition's drawn rows, of X and of y."""
    sizes, codes, *_ = _count(sensitive_columns, *data)
    if not np.array_equal(sizes, counted):
        raise RuntimeError(
            "A partition changed between counting and drawing. Persist the data or "
            "write it to files, then resample again."
        )
    rows = draw_rows(codes, sizes, quotas, np.random.default_rng(seed)) if len(sizes) else _NOTHING
    return take_rows(data[0], rows), take_rows(data[1], rows)


def _count(
    sensitive_columns: Any, X: Any, y: Any, sensitive_features: Any = None
) -> tuple[IntArray, IntArray, Columns, IntArray]:
    """Return a partition's cell sizes, each row's cell, its sensitive columns and distinct rows.

    The last are the positions of one row for each distinct row of y.
    """
    check_rows(y, "A partition of y", count_rows(X, "X"), "that of X")
    if not count_rows(X, "X"):
        return _NOTHING, _NOTHING, [], _NOTHING
    columns = find_columns(X, sensitive_columns, sensitive_features)
    labels = _read(y)
    cells, codes = count_cells(labels, columns)
    return cells.sizes, codes, columns, representatives(labels.codes, labels.sets.shape[0])


def _read(y: Any) -> Labels:
    """Read some rows of y, without the checks that need all of them."""
    return read_labels(y, unknown=True, trusted=True)


# What the client does with their summaries


def _merge(summaries: list[_Summary]) -> tuple[Cells, list[IntArray]]:
    """Return the cells of all the data, and where each partition's are among them."""
    filled = [summary for summary in summaries if len(summary.sizes)]
    if not filled:
        raise InputError("y is empty: it has 0 samples. Pass at least two rows.")
    columns = [
        (name, _stack([summary.columns[i][1] for summary in filled]))
        for i, (name, _) in enumerate(filled[0].columns)
    ]
    distinct_y = _stack([summary.distinct_y for summary in filled])
    n_rows = sum(int(summary.sizes.sum()) for summary in filled)
    check_plausible(_read(distinct_y), distinct_y, "y", n_rows)
    cells, codes = count_cells(_read(_stack([summary.y for summary in filled])), columns)
    sizes = total_by(codes, np.concatenate([s.sizes for s in filled]), len(cells.sizes))
    ends = np.cumsum([len(summary.sizes) for summary in summaries])
    return replace(cells, sizes=sizes), np.split(codes, ends[:-1])


def _stack(parts: list[Any]) -> Any:
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts, ignore_index=True)
    return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)
