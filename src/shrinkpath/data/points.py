"""Solved points in the data's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shrinkpath.data.products import COPY_SHARE, library_product
from shrinkpath.design import Design

Selection = slice | Sequence[int] | np.ndarray


@dataclass(frozen=True)
class Points:
    """Fits along a path, from the simplest on. Only the columns that are ever nonzero are kept."""

    lambdas: np.ndarray  # 0 for a method without a penalty
    columns: np.ndarray  # increasing
    coefs: np.ndarray  # by point, output and column
    intercepts: np.ndarray  # by point and output
    loss: np.ndarray  # half the mean deviance
    kkt: np.ndarray  # the certificate
    facts: Mapping[str, np.ndarray] = field(default_factory=dict)  # what else the method knows of each point

    def __len__(self) -> int:
        return len(self.lambdas)

    def __getitem__(self, chosen: Selection) -> "Points":
        """Some points, over the same columns."""
        return Points(
            self.lambdas[chosen],
            self.columns,
            self.coefs[chosen],
            self.intercepts[chosen],
            self.loss[chosen],
            self.kkt[chosen],
            {name: values[chosen] for name, values in self.facts.items()},
        )

    def take(self, chosen: Selection) -> "Points":
        """Some points, over the columns that they use."""
        some = self[chosen]
        used = some.coefs.any(axis=(0, 1))
        return replace(some, columns=some.columns[used], coefs=some.coefs[..., used])

    @property
    def last(self) -> "Points":
        return self.take([-1])

    def widened(self, columns: np.ndarray) -> "Points":
        """The same points over more columns."""
        coefs = np.zeros((*self.coefs.shape[:2], len(columns)))
        coefs[..., np.searchsorted(columns, self.columns)] = self.coefs
        return replace(self, columns=columns, coefs=coefs)

    @classmethod
    def join(cls, parts: Sequence["Points"]) -> "Points":
        columns = np.unique(np.concatenate([part.columns for part in parts]))
        return cls(
            np.concatenate([part.lambdas for part in parts]),
            columns,
            np.concatenate([part.widened(columns).coefs for part in parts]),
            np.concatenate([part.intercepts for part in parts]),
            np.concatenate([part.loss for part in parts]),
            np.concatenate([part.kkt for part in parts]),
            {name: np.concatenate([part.facts[name] for part in parts]) for name in parts[0].facts},
        )

    @property
    def active(self) -> np.ndarray:
        """By point and column: nonzero for any output."""
        return np.asarray(self.coefs.any(axis=1))

    @property
    def nonzero(self) -> np.ndarray:
        """The number of active columns at each point."""
        return self.active.sum(axis=1)

    def predictor(self, design: Design, offset: np.ndarray | None = None) -> np.ndarray:
        """η by point, output and row, for an unscaled design."""
        count, outputs = self.intercepts.shape
        if count == 1:
            eta = library_product(design, self.columns, self.coefs[0])[None]
        else:
            few = len(self.columns) <= COPY_SHARE * design.p
            chosen = design.compact(self.columns) if few else design.select(self.columns)
            eta = chosen.dot(self.coefs.reshape(count * outputs, chosen.p)).reshape(count, outputs, design.n)
        eta += self.intercepts[..., None]
        if offset is not None:
            eta += offset
        return eta
