"""What the samplers share: checking input, choosing between memory and Dask, and indexing rows."""

from abc import abstractmethod
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from imblearn.base import BaseSampler
from sklearn.utils.validation import check_is_fitted, validate_data

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.borrowed import UncheckedSampler, empty_partition
from skfair_sampling._core.cells import (
    Cells,
)
from skfair_sampling._core.chains import check_arguments_arrived, check_later_steps
from skfair_sampling._core.containers import (
    check_target,
    is_dask,
    take_rows,
)
from skfair_sampling._core.parameters import make_rng
from skfair_sampling._core.stored import Stored
from skfair_sampling.exceptions import InputError


class RowSampler(Stored, UncheckedSampler, BaseSampler):
    """Base of samplers that return rows of X as they are, and list them in ``sample_indices_``."""

    def _note_columns(self, X: Any) -> None:
        """Set ``n_features_in_`` and ``feature_names_in_``, where X has them."""
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        # scikit-learn refuses mixed or repeated column names. We only index the rows.
        with suppress(TypeError, ValueError):
            validate_data(self, X, skip_check_array=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags


class CellSampler(RowSampler):
    """Base of samplers that count rows into cells, plan each cell's quota, and draw the rows.

    X is never converted, only indexed.
    """

    sensitive_columns: Any
    random_state: Any
    sample_indices_: IntArray
    # For `sample_weights_`. The copies are None where it is not chance that picks a cell's rows.
    _cell_of_row: IntArray
    _copies: FloatArray | None  # (n_cells,): how often each of a cell's rows is expected to appear

    @abstractmethod
    def _check_parameters(self) -> None:
        """Refuse wrong parameters. This runs before the data is read."""

    @abstractmethod
    def _select(
        self, X: Any, y: Any, sensitive_features: Any, rng: np.random.Generator, **per_row: Any
    ) -> None:
        """Count, plan and draw in memory, which sets the three attributes above."""

    @abstractmethod
    def _plan(self, cells: Cells, rng: np.random.Generator) -> IntArray:
        """Decide each cell's quota, and store what there is to report. Dask needs only this."""

    @property
    def sample_weights_(self) -> FloatArray:
        """For each input row, how often it is expected to appear in the output.

        Use these as weights in place of resampling, for a weighted fit or for PyTorch's
        ``WeightedRandomSampler``. If the rows have weights already, multiply the two.
        """
        check_is_fitted(self, "sampling_strategy_")
        if not hasattr(self, "_cell_of_row"):
            raise AttributeError(
                "sample_weights_ is not known after a fit on Dask collections, or by version "
                "1.0. Fit again, on data in memory."
            )
        if self._copies is None:
            return np.bincount(self.sample_indices_, minlength=len(self._cell_of_row)).astype(float)
        return self._copies[self._cell_of_row]

    def _run(
        self, X: Any, y: Any, sensitive_features: Any, *, resample: bool, **per_row: Any
    ) -> Any:
        """Fit on data of any kind. With `resample`, return the new X and y."""
        self._check_parameters()
        rng = make_rng(self.random_state, type(self).__name__)
        check_arguments_arrived(self)
        if y is not None and any(map(is_dask, (X, y, sensitive_features))):
            return self._run_on_dask(X, y, sensitive_features, rng, per_row)
        n_rows = check_target(X, y, sensitive_features=sensitive_features, **per_row)
        self._note_columns(X)
        self._select(X, y, sensitive_features, rng, **per_row)
        check_later_steps(self, self.sample_indices_, n_rows)
        if not resample:
            return None
        return take_rows(X, self.sample_indices_), take_rows(y, self.sample_indices_)

    def _run_on_dask(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any,
        rng: np.random.Generator,
        per_row: dict[str, Any],
    ) -> tuple[Any, Any]:
        from skfair_sampling._core.partitions import resample_partitions

        for name, value in per_row.items():
            if value is not None:
                raise InputError(
                    f"{name} does not work on Dask collections, whose rows have no "
                    f"common order. Leave {name} out, or compute the data first."
                )
        for name in ("sample_indices_", "_cell_of_row", "_copies"):
            self.__dict__.pop(name, None)
        plan = partial(self._plan, rng=rng)
        resampled = resample_partitions(X, y, self.sensitive_columns, sensitive_features, plan, rng)
        self._note_columns(empty_partition(X))
        return resampled

    def get_metadata_routing(self) -> Any:
        """Return the routing: ``sensitive_features`` is wanted if no columns are set.

        Returns
        -------
        MetadataRequest
            What this sampler asks of a meta-estimator.
        """
        routing = super().get_metadata_routing()
        if self.sensitive_columns is not None:
            for request in (routing.fit, routing.fit_resample):
                request.add_request(param="sensitive_features", alias=False)
        return routing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags
