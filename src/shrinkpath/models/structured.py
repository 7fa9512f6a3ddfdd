"""What the models with a penalty λ‖Dβ‖₁ share."""

from typing import ClassVar

from shrinkpath.errors import DataError
from shrinkpath.models.model import Model
from shrinkpath.models.regression import model_class
from shrinkpath.results.path import Path
from shrinkpath.results.structured import StructuredPath, StructuredSelector


@model_class
class StructuredModel(Model):
    """It penalises combinations of coefficients in the data's own units, so options for single columns are refused."""

    standardize: bool = False

    _path_type: ClassVar[type[Path]] = StructuredPath
    _selector_type = StructuredSelector

    def _check_options(self) -> None:
        super()._check_options()
        name = type(self).__name__
        for option in ("penalty_factor", "lower", "upper", "groups"):
            if getattr(self, option) is not None:
                raise DataError(
                    f"{name} does not support {option}, because its penalty is on combinations of coefficients. "
                    "Lasso with fused() terms does."
                )
        if self.standardize:
            raise DataError(
                f"{name} does not support standardize=True, because it compares coefficients in the data's own "
                "units. Scale the columns themselves, as by scale(x) in the formula."
            )
