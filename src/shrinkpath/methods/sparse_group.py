"""The lasso and the elastic net, whose groups may be sparse within."""

from dataclasses import dataclass, replace

from shrinkpath.data.samples import Sample
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.methods.descent import Descent, DescentFitter


@dataclass(frozen=True)
class SparseGroupDescent(Descent):
    """Descent, with the penalty's `sparsity` as an option."""

    tunable = Descent.tunable | {"sparsity"}

    def check(self, family: Family) -> None:
        super().check(family)
        penalty = self.spec.penalty
        if 0 < penalty.sparsity < 1 and penalty.groups is None and not family.grouped:
            raise DataError('sparsity mixes the lasso with the group lasso, so it needs groups, as in groups="terms".')

    def bind(self, sample: Sample, point_count: int) -> DescentFitter:
        self.check(sample.family)
        penalty = self.spec.penalty
        if penalty.sparsity == 1 and penalty.groups is not None:  # the lasso itself, with all that holds for it
            lasso = replace(self, spec=replace(self.spec, penalty=replace(penalty, groups=None)))
            return lasso.bind(sample, point_count)
        return super().bind(sample, point_count)
