"""The numeric columns that are read from a frame in one piece."""

from dataclasses import dataclass, field

import numpy as np

from shrinkpath.formula.frames import Table


@dataclass(frozen=True)
class NumericBlock:
    """The plain columns under `.`, then a 0/1 column for the gaps of each of `marked`."""

    names: list[str]
    medians: np.ndarray | None = None  # of `names`, if their gaps are filled
    marked: list[str] = field(default_factory=list)

    def read(self, table: Table) -> np.ndarray:
        """A view of the frame, where nothing is filled in or added."""
        numbers = table.matrix(self.names)
        if self.medians is None:
            return numbers
        gaps = np.isnan(numbers)
        if not self.marked and not gaps.any():
            return numbers
        block = np.empty((len(table), len(self.names) + len(self.marked)), order="F")
        filled = block[:, : len(self.names)]
        filled[:] = numbers
        np.copyto(filled, self.medians, where=gaps)
        block[:, len(self.names) :] = table.gaps(self.marked)
        return block

    def take(self, positions: np.ndarray) -> "NumericBlock":
        """The block of these columns alone. The positions increase."""
        width = len(self.names)
        plain, marks = positions[positions < width], positions[positions >= width] - width
        return NumericBlock(
            [self.names[j] for j in plain.tolist()],
            None if self.medians is None else self.medians[plain],
            [self.marked[j] for j in marks.tolist()],
        )
