"""What a family must provide, and the likelihood that it defines on some rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.families.links import Link, Log, as_link
from shrinkpath.families.outcome import Outcome, as_numbers
from shrinkpath.families.weighting import Weighting
from shrinkpath.inferences import Inference
from shrinkpath.lazy import lazy

# glmnet's threshold for ending an automatic path that has stopped gaining deviance.
SMALL_GAIN = 1e-5
# A user's deviance is checked at these distances from the null model, in standard deviations of the response.
_TRIAL_SHIFTS = np.array([-0.9, -0.3, 0.3, 0.9])
# Its slope is measured over this share of the distance, and may be off by this share, beside rounding error.
_FINITE_STEP, _SLOPE_TOLERANCE, _ROUNDING = 1e-3, 1e-3, 1e-13
FOR_SEVERAL_OUTPUTS = frozenset({Inference.CRITERIA, Inference.STABILITY, Inference.RELAXATION, Inference.CONSTRAINT})

# Takes a family and the standard deviation of one row's gradient. Gives the residuals of a sparse fit, on the scale
# of the noise.
Pilot = Callable[["Family", float], np.ndarray]


class Residuals(NamedTuple):
    """Residuals and what they are plotted against, each by output and row."""

    values: np.ndarray
    name: str
    fitted: np.ndarray
    fitted_name: str = "fitted value"


class Family:
    """A generalised linear model. Subclass it with `variance` and `deviance`, and `check` if y is restricted.

    The loss is half the weighted mean of the unit deviance. `link` is a name or a `Link`; the default is log.
    """

    link: Link = Log()
    # The shape of the loss, for the solver and for sums over partitions.
    has_intercept = True  # the loss changes when a constant is added to η
    quadratic = False  # the loss is a sum of squares
    smooth = True  # the loss has a gradient everywhere
    largest_slope: float | None = None  # of a loss that is r²/2 until it has this slope, and straight from there
    needs_pilot = False  # the loss has a scale that is yet to be `learnt`
    by_rows = True  # the loss is a sum over rows
    multiple = False  # there is a coefficient vector for each class or response
    grouped = False  # a column enters for all of them at once
    redundant_outputs = 0  # how many of a row's linear predictors the others determine
    fixed_dispersion = False
    can_separate = False  # the predictors can order the responses perfectly, which `separates` detects

    # What its results offer.
    classifies = False
    metric_names: tuple[str, ...] = ("deviance", "mse", "rmse", "mae", "r2")  # the default first
    prediction_types: tuple[str, ...] = ("response", "link")
    diagnostic_plot = "residuals"
    output_name = "response"  # what each of several linear predictors is for
    inferences = frozenset(Inference) - {Inference.DEBIASING}
    unbounded_cause = "some responses can be fitted exactly only by infinite coefficients"

    def __init__(self, link: str | Link | None = None) -> None:
        if link is not None:
            self.link = as_link(link)

    def variance(self, mu: np.ndarray) -> np.ndarray:
        """The variance function V(μ)."""
        raise NotImplementedError(f"{type(self).__name__} must define variance(mu).")

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        """The unit deviance of each y at its μ."""
        raise NotImplementedError(f"{type(self).__name__} must define deviance(y, mu).")

    def check(self, y: np.ndarray) -> None:
        """Raise a DataError if the response does not suit the family."""

    @property
    def name(self) -> str:
        """The name shown in summaries."""
        return type(self).__name__

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is called, if it means anything."""
        return {"log": "rate ratio", "logit": "odds ratio"}.get(self.link.name)

    def __repr__(self) -> str:
        return f"{self.name} ({self.link.name} link)"

    def describe(self, labels: tuple | None) -> str:
        """The family in a summary, given the response's classes."""
        return repr(self)

    def outputs(self, response_rows: int) -> int:
        """The number of linear predictors, for an outcome whose y has this many rows."""
        return response_rows if self.multiple else 1

    def why_not(self, inference: Inference) -> str | None:
        """The reason that an inference does not hold for this family, if it does not."""
        if inference in self.inferences:
            return None
        if inference is Inference.DEBIASING:
            return f"it is for Gaussian, binomial and Poisson models, not {self!r}"
        return "there are several classes or responses" if self.multiple else f"it does not hold for {self!r}"

    def require_least_squares(self, subject: str) -> None:
        if not self.quadratic or self.multiple:
            raise DataError(f"{subject} does not support {self!r}: only the Gaussian family.")

    def require_smooth(self, subject: str) -> None:
        if not self.smooth:
            raise DataError(
                f"{subject} does not support {self!r}, whose loss has a kink. "
                "Use Lasso or AdaptiveLasso, or family='huber' for a robust fit with a smooth loss."
            )

    def check_layout(self, survival: bool | None, stratified: bool) -> None:
        """`survival` says whether a formula's response is Surv(); it is None for arrays."""
        if survival:
            raise DataError("family='cox' and Surv(time, event) on the left of the formula go together.")
        if stratified:
            raise DataError("strata are for family='cox'. In other models, use the column as a factor.")

    def check_loss(self, y_mean: np.ndarray, y_deviation: np.ndarray, intercept: np.ndarray) -> None:
        """Raise a DataError if the gradient, from the variance and the link, is not that of the deviance.

        The certificate sees only the gradient, so it would pass the fit of some other model.
        """
        built_in = all(type(part).__module__.startswith("shrinkpath.") for part in (self, self.link))
        if built_in or self.multiple or not self.by_rows:
            return
        # The mean response is always a valid y. Several η, since a wrong function may be right at one by chance.
        likelihood = self.likelihood(Outcome(y_mean[None], np.ones(1)), 1.0)
        unit = min(abs(y_deviation[0] / self.link.derivative(intercept)[0]), 1 + abs(intercept[0]))
        for shift in _TRIAL_SHIFTS * unit:
            step = _FINITE_STEP * abs(shift)
            loss, gradient = likelihood.evaluate(intercept[0] + shift + np.array([-step, 0, step])[:, None, None])
            measured, claimed = (loss[2] - loss[0]) / (2 * step), gradient[1].item()
            rounding = _ROUNDING * np.abs(loss).max() / step
            if abs(measured - claimed) > _SLOPE_TOLERANCE * abs(claimed) + rounding:
                raise DataError(
                    f"The deviance of {self!r} does not match its variance and link. At y = {y_mean[0]:.4g} and "
                    f"eta = {intercept[0] + shift:.4g}, half the deviance has the slope {measured:.4g}, but (mu - y) "
                    f"* derivative(eta) / variance(mu) is {claimed:.4g}. Correct one of those three methods."
                )

    def outcome(self, response: Any, weights: np.ndarray, labels: tuple | None = None) -> Outcome:
        """Read and check a response. `labels` are the classes of an earlier fit."""
        hint = "For classes use family='binomial' or 'multinomial'"
        y = as_numbers(response, f"The response of a {self.name} model", hint)
        if len(y) != 1:
            raise DataError(
                f"A {self.name} model takes one response column, not {len(y)}. "
                "Use family='mgaussian' for several responses, 'binomial' for counts or 'cox' for Surv()."
            )
        self.check(y[0])
        return Outcome(y, weights)

    def likelihood(self, outcome: Outcome, total_weight: float) -> "Likelihood":
        """The loss on these rows, with weights divided by `total_weight`."""
        return Likelihood(self, outcome.y, outcome.weights / total_weight)

    def learnt(self, outcome: Outcome, pilot: Pilot) -> "Family":
        """For a family that `needs_pilot`: the one to fit to these rows, at every λ."""
        return self

    def null_intercept(self, mean: np.ndarray, labels: tuple | None) -> np.ndarray:
        """The intercept that fits the mean response."""
        intercept = self.link.link(mean)
        if not np.isfinite(intercept).all():
            raise DataError(
                f"The mean response is {mean[0]:g}, which the {self.link.name} link of {self.name} cannot give. "
                "If the response does not vary there is nothing to fit; otherwise use another link."
            )
        return intercept

    def gradient_unit(self, mean: np.ndarray, deviation: np.ndarray) -> float:
        """The size of one row's gradient, which sets the level of rounding error."""
        slope = self.link.derivative(self.link.link(mean))
        return float(np.abs((np.abs(mean) + deviation) * slope / self.variance(mean)).max())

    def coefficient_unit(self, deviation: np.ndarray) -> float:
        """Except for least squares: the size of a standardised coefficient, given the response's deviation."""
        return 1.0

    def mean(self, eta: np.ndarray) -> np.ndarray:
        """The fitted response. Here and below, η's axes are λ, class or response, and row."""
        return self.link.inverse(eta)

    def predicted_classes(self, eta: np.ndarray) -> np.ndarray:
        """The position among the labels of the likeliest class, by λ and row."""
        raise DataError(f"This needs a binomial or multinomial model, not {self!r}.")

    def class_shares(self, y: np.ndarray) -> np.ndarray:
        """Each row's share in each class."""
        raise DataError(f"This needs a binomial or multinomial model, not {self!r}.")

    def known_strata(self) -> pd.Index | None:
        """The strata that have survival curves, if the model has strata."""
        raise DataError(f"Survival curves need family='cox', not {self!r}.")

    def survival(self, eta: np.ndarray, strata: pd.Categorical | None, times: Any) -> pd.DataFrame:
        """Survival curves, with a row for each η and a column for each time."""
        raise NotImplementedError

    def residuals(self, outcome: Outcome, eta: np.ndarray) -> Residuals:
        """For one fit, whose η is by output and row."""
        mu = self.mean(eta[None])[0]
        if self.quadratic or self.multiple:
            return Residuals(outcome.y - mu, "residual", mu)
        weights = outcome.with_copies(np.ones(outcome.n, np.int64)).weights
        size = np.sqrt(weights * np.maximum(self.deviance(outcome.y, mu), 0))
        return Residuals(np.sign(outcome.y - mu) * size, "deviance residual", mu)

    def noise_level(self, loss: float, outputs: int) -> float | None:
        """The root mean square residual, where that measures the noise."""
        return float(np.sqrt(2 * max(loss, 0) / outputs)) if self.quadratic else None

    def known_dispersion(self, weighting: Weighting) -> float | None:
        """For a family of `fixed_dispersion`: the φ that turns a deviance into a log-likelihood, if it is known.

        Rates, and counts with unequal weights, may have exposures as their weights, in a unit that only the
        residuals show.
        """
        return weighting.dispersion if weighting.counted and weighting.equal else None

    def pearson_statistic(self, outcome: Outcome, eta: np.ndarray) -> float:
        """Σ w (y − μ)² / V(μ), whose mean for each residual degree of freedom is the dispersion."""
        mu = self.mean(eta)
        return float(((outcome.y - mu) ** 2 / self.variance(mu))[0] @ outcome.weights)

    def effective_n(self, n: int, y_mean: np.ndarray) -> float:
        """The count with which the information grows, among n observations."""
        return n

    def for_metric(self, outcome: Outcome, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The response, and the predictions by λ, as a user's own metric takes them: with rows first."""
        mu = self.mean(eta)
        return (outcome.y.T, mu.swapaxes(1, 2)) if self.multiple else (outcome.y[0], mu[:, 0])

    def perfect_predictions(self, outcome: Outcome) -> np.ndarray:
        """Predictions that no metric should score badly, shaped as those of `for_metric` for one λ."""
        # A little of the mean keeps them inside the range that a deviance allows.
        mu = 0.99 * outcome.y + 0.01 * outcome.y.mean(axis=1, keepdims=True)
        return mu.T if self.multiple else mu[0]

    def counts_copies(self) -> bool:
        """Whether a row's frequency can act as a weight. If not, the row itself is repeated."""
        return True

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss for each λ, plus `saturated_loss`, and its gradient in η. May overwrite η."""
        mu = self.link.inverse(eta)
        loss = self.deviance(y, mu)[:, 0] @ w / 2
        return loss, (mu - y) * w * self.link.derivative(eta) / self.variance(mu)

    def saturated_loss(self, y: np.ndarray, w: np.ndarray) -> float:
        """What `loss_and_gradient` gives for a perfect fit."""
        return 0.0

    def information(self, eta: np.ndarray) -> np.ndarray:
        """Fisher's information about each η."""
        return self.link.derivative(eta) ** 2 / self.variance(self.link.inverse(eta))

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The second derivative of each row's loss, or a positive stand-in for it."""
        return self.information(eta)

    def held_out_deviance(self, outcome: Outcome, eta: np.ndarray, held: np.ndarray | slice) -> np.ndarray:
        """The mean deviance of the rows `held`, for a model fitted to the others."""
        test = outcome.rows(held)
        return 2 * self.likelihood(test, test.weights.sum()).evaluate(np.array(eta[..., held]))[0]

    def fitted(self, outcome: Outcome, eta: np.ndarray) -> "Family":
        """The family with whatever else it estimates at this fit, such as a baseline hazard."""
        return self

    def strata_for_folds(self, outcome: Outcome) -> np.ndarray | None:
        """Codes that each fold should hold in equal shares."""
        return None

    def labels_for_splitter(self, outcome: Outcome) -> np.ndarray:
        """What a scikit-learn splitter gets as y."""
        classes = self.strata_for_folds(outcome)
        return outcome.y[0] if classes is None else classes

    def separates(self, outcome: Outcome, eta: np.ndarray) -> bool:
        """Whether one η orders the responses perfectly, so that no unpenalised fit exists."""
        return False

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        """Whether an automatic path should end, given the deviance explained so far."""
        return explained[-1] - explained[-2] < SMALL_GAIN


class Likelihood:
    """A family's loss on fixed rows, as a function of η."""

    def __init__(self, family: Family, y: np.ndarray, weights: np.ndarray) -> None:
        self.family, self.y, self.weights = family, y, weights

    @lazy
    def saturated(self) -> float:
        return self.family.saturated_loss(self.y, self.weights)

    def evaluate(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the mean deviance for each λ, and its gradient in η. May overwrite η."""
        loss, gradient = self.family.loss_and_gradient(self.y, self.weights, eta)
        return loss - self.saturated, gradient

    def curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        """The diagonal part of the Hessian in η, or of Fisher's information if `expected`."""
        return self.weights * (self.family.information(eta) if expected else self.family.curvature(self.y, eta))

    def coupling(self, eta: np.ndarray) -> np.ndarray:
        """c such that the Hessian between outputs k ≠ l of one row is −c[k] c[l]."""
        return np.zeros_like(eta)

    def centring(self, eta: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
        """Z, with at most `most` columns, such that Z Zᵀ comes off the Hessian of these columns."""
        return np.empty((len(columns), 0))

    def pooled_rows(self, eta: np.ndarray, count: int) -> np.ndarray | None:
        """`count` vectors whose products with the columns are a rough `centring`, if there are any."""
        return None
