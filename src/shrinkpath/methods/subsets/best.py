"""The best subset of each size: found by steps and exchanges, and proved by branch and bound as time allows."""

import math
import time

import numpy as np
import scipy.linalg

from shrinkpath import parallel
from shrinkpath.kernels import branching
from shrinkpath.kernels.branching import EXHAUSTED, RESOLUTION, UNOPENED, Incumbents, Tree
from shrinkpath.methods.subsets.basis import Basis, Changes
from shrinkpath.methods.subsets.steps import Found, Progress, best_addition
from shrinkpath.methods.subsets.walk import LeastSquaresWalk, Refit

# Branch and bound keeps a triangle for each level, so its memory is the cube of the number of columns.
MOST_BRANCHED = 250
# With more columns than rows there is no bound, and a size is searched only if it has at most this many subsets.
MOST_ENUMERATED = 10**7
# The kernel returns after this many multiplications, so that the clock is read and Ctrl-C is heard.
_SLICE = 20_000_000
# Sorting a node's terms costs as much as all its children, and pays only among correlated columns. So at first it is
# for nodes within this many terms of the root. Each slice lowers the number of free terms needed by one, down to this.
_SORTED_NEAR_ROOT, _FEWEST_SORTED = 10, 24
# Of the slices, the search of all sizes at once gets this many for each one of the smallest and the largest open size.
_SLICES_FOR_ALL = 6


class SubsetSearch:
    """Sizes are counted beyond the columns that are always in, and sums of squares are shares of the total."""

    def __init__(self, walk: LeastSquaresWalk, limit: int, seconds: float, progress: Progress) -> None:
        self._begun, self._seconds = time.monotonic(), seconds
        self._walk, self._basis, self._terms = walk, walk.basis, walk.terms
        self._start = walk.basis.copy()
        self._base = walk.basis.size
        self._most = max(limit - self._base, 0)
        self._progress, self._reported = progress, 0
        self._unit = walk.total or 1.0
        self._best = Incumbents(np.full(self._most + 1, np.inf), np.zeros((self._most + 1, self._terms.count), bool))
        # The sizes from `low` to `high` are open. Trying each single term settles size 1.
        self._low, self._high = 2, self._most
        self._sorted_from = self._terms.count - _SORTED_NEAR_ROOT
        self._unsearched = self._most + 1  # the sizes from here on are never proved

    def run(self) -> Found:
        self._climb(exchanging=False)
        free = self._terms.widths[~self._terms.forced]
        if self._low <= self._high and free.sum() <= MOST_BRANCHED:
            self._branch_and_bound(len(free))
        elif self._low <= self._high:
            self._climb(exchanging=True)
        sizes = np.arange(self._most + 1)
        proved = (sizes < self._low) | ((sizes > self._high) & (sizes < self._unsearched))
        proved |= self._best.rss <= RESOLUTION
        self._report(self._most)
        return Found(self._refits(), proved=np.concatenate([np.ones(self._base, bool), proved]))

    def _refits(self) -> list[Refit]:
        """Of each subset that beats all smaller ones."""
        self._walk.basis = basis = self._start
        refits = []
        for size in np.flatnonzero(np.diff(self._best.rss, prepend=np.inf) < -RESOLUTION):
            parallel.checkpoint()
            basis.move_to(self._best.members[size] | self._terms.forced)
            refits.append(self._walk.refit())
        return list({refit.size: refit for refit in refits}.values())

    def _has_time(self) -> bool:
        parallel.checkpoint()
        spent = time.monotonic() - self._begun
        self._report(int(self._most * min(spent / self._seconds, 1)))
        return spent < self._seconds

    def _report(self, done: int) -> None:
        self._progress(done - self._reported)
        self._reported = done

    def _offer(self, chosen: np.ndarray, size: int, rss: float) -> bool:
        """Keep a subset if it is the best so far of its size, and say whether it was."""
        size -= self._base
        share = rss / self._unit
        if size > self._most or not share < self._best.rss[size] - RESOLUTION:
            return False
        beaten = size + np.flatnonzero(self._best.rss[size:] > share - RESOLUTION)
        self._best.rss[beaten] = share
        self._best.members[beaten] = chosen
        return True

    def _offer_additions(self) -> None:
        """The best term of each width, which a step by AIC might pass over."""
        basis = self._basis
        changes, allowed = basis.additions(), self._terms.may_enter(basis.chosen)
        for rank in np.unique(changes.ranks[allowed]):
            term = np.where(allowed & (changes.ranks == rank), changes.squares, -1).argmax()
            chosen = basis.chosen.copy()
            chosen[term] = True
            self._offer(chosen, basis.size + rank, basis.rss - changes.squares[term])

    def _climb(self, exchanging: bool) -> None:
        """Forward steps, each followed by exchanges of one term for another for as long as they find a better model."""
        self._walk.basis = self._basis = basis = self._start.copy()
        has_wide_terms = self._terms.widths.max(initial=0) > 1
        self._offer(basis.chosen, basis.size, basis.rss)
        while basis.size < self._base + self._most and (not exchanging or self._has_time()):
            parallel.checkpoint()
            if has_wide_terms:
                self._offer_additions()
            if (addition := best_addition(self._walk)) is None:
                return
            basis.add(addition.term)
            self._offer(basis.chosen, basis.size, basis.rss)
            while exchanging and self._has_time() and self._exchange():
                pass

    def _exchange(self) -> bool:
        """Make the exchange that most improves on this model, if there is one that leaves it no larger."""
        basis, terms = self._basis, self._terms
        least, best = basis.rss - RESOLUTION * self._unit, None
        for leaving, rss, size, additions in basis.exchanges(np.flatnonzero(terms.may_leave(basis.chosen))):
            gains = self._gains(leaving, additions, basis.size - size)
            if rss - gains.max() < least:
                least = rss - gains.max()
                best = leaving, int(gains.argmax())
        if best is None or self._walk.is_exact:
            return False
        before = basis.rss
        basis.remove(best[0])
        basis.add(best[1])
        self._offer(basis.chosen, basis.size, basis.rss)
        return basis.rss < before - RESOLUTION * self._unit

    def _gains(self, leaving: int, additions: Changes, room: int) -> np.ndarray:
        chosen = self._basis.chosen.copy()
        chosen[leaving] = False
        allowed = self._terms.may_enter(chosen) & (additions.ranks <= room)
        allowed[leaving] = False
        return np.where(allowed, additions.squares, -np.inf)

    def _branch_and_bound(self, count: int) -> None:
        """Search all sizes at once. If that is slow, also work inwards from both ends, to prove some of them."""
        if self._walk.objective.is_wide:
            beyond = (size for size in range(2, self._most + 1) if math.comb(count, size) > MOST_ENUMERATED)
            self._unsearched = next(beyond, self._most + 1)
            self._high = self._unsearched - 1
        root = _Root(self._walk, self._start, self._best.members, self._unit)
        everything = root.tree()
        smallest, largest = root.tree(), root.tree()
        has_exchanged = False
        while self._low <= self._high:
            for _ in range(_SLICES_FOR_ALL):
                if self._advance(everything, self._low, self._high):
                    self._low = self._high + 1
                if self._low > self._high or not self._has_time():
                    break
            while self._is_open() and self._advance(smallest, self._low, self._low):
                self._low += 1
                smallest = root.tree()
            while self._is_open() and self._advance(largest, self._high, self._high):
                self._high -= 1
                largest = root.tree()
            if not self._is_open():
                break
            if not has_exchanged:  # worth its cost only in a long search
                self._climb(exchanging=True)
                has_exchanged = True
        if not has_exchanged and self._unsearched <= self._most:
            self._climb(exchanging=True)

    def _is_open(self) -> bool:
        return self._low <= self._high and self._has_time()

    def _advance(self, tree: Tree, low: int, high: int) -> bool:
        """Search for one slice, and say whether the tree is exhausted."""
        branching.search(tree, self._best, low, high, max(self._sorted_from, _FEWEST_SORTED), _SLICE)
        self._sorted_from -= 1
        return bool(tree.depth[0] == EXHAUSTED)


class _Root:
    """The factor of the free columns and the response, after the columns that are always in."""

    def __init__(self, walk: LeastSquaresWalk, start: Basis, members: np.ndarray, unit: float) -> None:
        terms = walk.terms
        order = terms.in_order()
        # A margin is in at least as many incumbents as its interactions, so it stays before them.
        self._order = order[np.argsort(-members[:, order].sum(axis=0), kind="stable")]
        self._starts = np.append(0, np.cumsum(terms.widths[self._order]))
        self._is_margin = terms.is_margin
        self._needs = np.zeros((terms.count, terms.count), bool)
        self._needs[terms.margins] = True
        for term in order[terms.is_margin[order]]:
            self._needs[self._needs[:, term]] |= self._needs[term]

        columns = np.concatenate([terms.columns(term) for term in self._order])
        loadings, scores = start.loadings[:, columns], start.scores[:, columns]
        sums = np.block([[start.gram.among(columns) - loadings.T @ loadings, scores.T], [scores, start.rss]])
        lengths = np.sqrt(np.append(start.gram.squares[columns], unit))
        values, vectors = np.linalg.eigh(sums / np.outer(lengths, lengths))  # Cholesky's method needs full rank
        self._factor = scipy.linalg.qr(np.sqrt(values.clip(0))[:, None] * vectors.T, mode="r")[0]

    def tree(self) -> Tree:
        count, side = len(self._order), len(self._factor)
        levels = count + 2
        tree = Tree(
            factor=np.empty((levels, side, side)),
            rss=np.full(levels, self._factor[-1, -1] ** 2),
            terms=np.tile(self._order, (levels, 1)),
            starts=np.tile(self._starts, (levels, 1)),
            sizes=np.zeros((levels, count + 1), np.int64),
            floors=np.zeros((levels, count)),
            first=np.zeros(levels, np.int64),
            branch=np.zeros(levels, np.int64),
            depth=np.array([UNOPENED]),
            needs=self._needs,
            is_margin=self._is_margin,
        )
        tree.factor[0] = self._factor
        return tree
