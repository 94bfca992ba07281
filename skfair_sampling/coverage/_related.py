"""`max_per_group`: which quotas can be drawn with few rows of each group, and their draw.

Here a *group* is scikit-learn's: related rows, such as one patient's images. Rows flow from
the pools, through the groups that hold them, to a sink that takes only so many from each
group. Quotas can be drawn exactly when the largest flow carries them all. If it does not,
the pools that are left short share too few groups, which is a linear limit for the solver.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, total_by
from skfair_sampling._core.cells import first_of_each, ranking
from skfair_sampling._core.related import Related
from skfair_sampling._report.text import joined
from skfair_sampling._solver.problem import Limits
from skfair_sampling.exceptions import InfeasibleCoverageError

_PROPOSAL_ROUNDS = 20
_TIERS = 8


class FlowNetwork:
    """The pools and the groups, with an *edge* wherever a group has rows of a pool.

    Parameters
    ----------
    row_pool : ndarray of shape (n_rows,)
        The pool of each row.
    related : Related
        The group of each row.
    is_kept : ndarray of shape (n_rows,)
        The rows that must be chosen, which are *forced*. With `every_row`, all are.
    most : int
        The most rows to take of a group.
    copies : int
        How often a row may appear.
    every_row : bool

    Attributes
    ----------
    pool, group, spare : ndarray of shape (n_edges,)
        Each edge's ends, and how many rows it can give beyond the forced ones.
    forced : ndarray of shape (n_pools,)
    allowance : ndarray of shape (n_groups,)
        How many more rows each group may give.
    """

    def __init__(
        self,
        row_pool: IntArray,
        related: Related,
        is_kept: BoolArray,
        most: int,
        copies: int,
        every_row: bool,
    ) -> None:
        self.n_pools, self.n_groups = int(row_pool.max()) + 1, len(related.names)
        most, row_group = min(most, copies * len(row_pool)), related.codes.astype(np.int64)
        self.copies, self.is_forced = min(copies, most), is_kept | every_row
        self.forced = np.bincount(row_pool[self.is_forced], minlength=self.n_pools)
        used = np.bincount(row_group[self.is_forced], minlength=self.n_groups)
        if used.max() > most:
            found = [f"{used[g]:,} of {related.names[g]!r}" for g in np.flatnonzero(used > most)]
            cause, advice = "`keep` marks", "keep fewer"
            if every_row:
                cause = "`k` is above the number of rows, so it takes"
                advice = "lower `k`"
            raise InfeasibleCoverageError(
                f"`max_per_group={most!r}` cannot be met: {cause} {joined(found)}. "
                f"Raise `max_per_group`, or {advice}."
            )
        self.allowance = most - used
        keys, self.edge_of_row = np.unique(
            row_pool * self.n_groups + row_group, return_inverse=True
        )
        self.pool, self.group = np.divmod(keys, self.n_groups)
        spare = total_by(self.edge_of_row, self.copies - self.is_forced, len(keys))
        self.spare = np.minimum(spare, self.allowance[self.group])
        self.holdings = sparse.csr_array(
            (self.spare, (self.pool, self.group)), shape=(self.n_pools, self.n_groups)
        )

    def most_of(self, members: sparse.csr_array) -> IntArray:
        """Return the most rows that each column of the 0/1 (n_pools, any) `members` can have."""
        held = sparse.csr_array(members.T @ self.holdings)
        held.data = np.minimum(held.data, self.allowance[held.indices])
        return (held.sum(axis=1) + members.T @ self.forced).astype(np.int64)

    def first_limits(self, widths: IntArray) -> Limits:
        """Return the limits that are likely to matter, given each pool's number of labels.

        They are on the pools that one group has to itself, as rare label sets mostly are,
        and on the pools with at least so many labels, which objectives tend to want.
        """
        wide = sparse.csr_array(1 * (widths[:, None] >= np.unique(widths)[1:]))
        alone = np.bincount(self.pool, self.spare > 0)[self.pool] == 1
        edges = np.flatnonzero(alone & (self.spare > 0))
        held = total_by(self.group[edges], self.spare[edges], self.n_groups)
        edges = edges[(held > self.allowance)[self.group[edges]]]
        private = self._limits(self.pool[edges], self.group[edges])
        return private & Limits.on(wide, high=self.most_of(wide))

    def missed_limits(self, quotas: IntArray) -> Limits:
        """Return limits that all drawable quotas meet and these do not. None, if they can be."""
        flow = self._complete(quotas, np.zeros_like(self.spare))
        if flow.sum() == (quotas - self.forced).sum():
            return Limits.none(self.n_pools)
        # A pool is blocked if no rearrangement of the flow would let it give another row.
        sink = self.n_pools + self.n_groups
        residual = self._residual(np.zeros_like(quotas), flow)
        blocked = np.ones(residual.shape[0], dtype=bool)
        blocked[csgraph.breadth_first_order(residual.T, sink, return_predecessors=False)] = False
        # Blocked pools are in one limit if they compete for a group.
        edges = blocked[self.pool] & (self.spare > 0)
        wanted = total_by(self.group[edges], self.spare[edges], self.n_groups)
        edges &= (wanted > self.allowance)[self.group]
        ends = self.pool[edges], self.n_pools + self.group[edges]
        rivals = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(sink, sink))
        _, cluster = csgraph.connected_components(rivals, directed=False)
        short = quotas - self.forced > total_by(self.pool, flow, self.n_pools)
        cluster = cluster[: self.n_pools]
        members = np.flatnonzero(np.isin(cluster, cluster[short]))
        return self._limits(members, cluster[members])

    def limits_by_edge(self, limits: Limits, low: IntArray, high: IntArray) -> Limits:
        """Restate `limits`, and each pool's range, for the rows that each edge gives.

        With a limit for each group too, these say exactly which rows can be drawn.
        """
        reached = limits.totals(self.forced)
        edges = Limits(limits.matrix[self.pool], limits.low - reached, limits.high - reached)
        for ends, least, most in (
            (self.pool, low - self.forced, high - self.forced),
            (self.group, np.zeros_like(self.allowance), self.allowance),
        ):
            binds = (least > 0) | (most < total_by(ends, self.spare, len(most)))
            members = sparse.eye_array(len(most), format="csr")[:, binds][ends]
            edges &= Limits.on(members, least[binds], most[binds])
        return edges

    def safe_capacity(self, quotas: IntArray, worth: FloatArray) -> IntArray:
        """Return rows of each pool that can all be drawn together, with most of `quotas`.

        Pools of higher `worth` are served first, and get what the quotas leave unused.
        """
        flow = np.zeros_like(self.spare)
        for least in np.unique(np.quantile(worth, np.linspace(0, 1, _TIERS, endpoint=False)))[::-1]:
            flow = self._complete(np.where(worth >= least, quotas, self.forced), flow)
        unused = self.allowance - total_by(self.group, flow, self.n_groups)
        order = np.lexsort((-worth[self.pool], self.group))
        room = (self.spare - flow)[order]
        flow[order] += np.clip(
            unused[self.group[order]] - _before(self.group[order], room), 0, room
        )
        return self.forced + total_by(self.pool, flow, self.n_pools)

    def draw(
        self, quotas: IntArray, priority: FloatArray | None, rng: np.random.Generator
    ) -> IntArray:
        """Return the ascending positions of rows that fill drawable quotas.

        Each pool proposes its best rows, and each group accepts the best that it may. The
        largest flow then makes up whatever that leaves short. The best rows are those with
        the fewest copies so far, then the highest priority, and then by chance.
        """
        ranked = (
            rng.permutation(len(self.edge_of_row)) if priority is None else ranking(-priority, rng)
        )
        n_copies = min(self.copies, int(quotas.max()))
        rows = np.concatenate([ranked[~self.is_forced[ranked]], np.tile(ranked, n_copies - 1)])
        edge = self.edge_of_row[rows]
        pool, group = self.pool[edge], self.group[edge]
        wanted, allowance = quotas - self.forced, self.allowance.copy()
        taken = np.zeros(len(rows), dtype=bool)
        for _ in range(_PROPOSAL_ROUNDS):
            open_rows = np.flatnonzero(~taken & (wanted[pool] > 0) & (allowance[group] > 0))
            if not len(open_rows):
                break
            proposed = open_rows[_first(pool[open_rows], wanted)]
            accepted = proposed[_first(group[proposed], allowance)]
            taken[accepted] = True
            wanted -= np.bincount(pool[accepted], minlength=self.n_pools)
            allowance -= np.bincount(group[accepted], minlength=self.n_groups)
        flow = self._complete(quotas, np.bincount(edge[taken], minlength=len(self.pool)))
        return np.sort(np.append(np.flatnonzero(self.is_forced), rows[_first(edge, flow)]))

    def _limits(self, pools: IntArray, cluster: IntArray) -> Limits:
        """Limit the rows that each cluster of pools gives together."""
        names, columns = np.unique(cluster, return_inverse=True)
        members = sparse.csr_array(
            (np.ones(len(pools), dtype=np.int64), (pools, columns)), (self.n_pools, len(names))
        )
        return Limits.on(members, high=self.most_of(members))

    def _complete(self, quotas: IntArray, flow: IntArray) -> IntArray:
        """Return the rows on each edge in a largest flow, grown from `flow`."""
        missing = quotas - self.forced - total_by(self.pool, flow, self.n_pools)
        if not missing.any():
            return flow
        sink = self.n_pools + self.n_groups
        more = csgraph.maximum_flow(self._residual(missing, flow), sink + 1, sink).flow
        return flow + np.asarray(more[self.pool, self.n_pools + self.group]).ravel()

    def _residual(self, missing: IntArray, flow: IntArray) -> sparse.csr_matrix:
        """Return what more can flow between the pools, the groups, the sink and the source."""
        sink, groups = self.n_pools + self.n_groups, self.n_pools + np.arange(self.n_groups)
        unused = self.allowance - total_by(self.group, flow, self.n_groups)
        arcs = [
            (np.full(self.n_pools, sink + 1), np.arange(self.n_pools), missing),
            (self.pool, groups[self.group], self.spare - flow),
            (groups[self.group], self.pool, flow),
            (groups, np.full(self.n_groups, sink), unused),
        ]
        tails, heads, room = (np.concatenate(part) for part in zip(*arcs, strict=True))
        tails, heads, room = (part[room > 0].astype(np.int32) for part in (tails, heads, room))
        return sparse.csr_matrix((room, (tails, heads)), shape=(sink + 2, sink + 2))


def _before(keys: IntArray, amounts: IntArray) -> IntArray:
    """For sorted `keys`, add up the amounts of the earlier entries with the same key."""
    running = np.cumsum(amounts) - amounts
    return running - running[np.searchsorted(keys, keys)]


def _first(keys: IntArray, wanted: IntArray) -> BoolArray:
    """Mark the first ``wanted[key]`` entries of each key."""
    return first_of_each(keys, np.arange(len(keys)), wanted)
