"""The optional smooth term of a penalty. The lasso's kernels never see it: the solver adds it to the loss."""

from abc import ABC, abstractmethod

import numpy as np


class SmoothTerm(ABC):
    """Σ_j s_j(λ, θ_j). Each s_j has value and slope 0 at zero, and is 0 throughout on an unpenalised coordinate.

    So λ_max, and the KKT conditions of the coordinates at zero, are those of the penalty without the term.
    `lambdas` has one value for each row of `theta`.
    """

    concave = False

    @abstractmethod
    def value(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The sum, for each row."""

    @abstractmethod
    def gradient(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Shaped as θ."""

    @abstractmethod
    def curvature(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """The second derivatives at one point."""

    @property
    @abstractmethod
    def largest_curvature(self) -> np.ndarray:
        """By coordinate, over every λ and θ. Quadratic models add it to their Hessian, so they err on the safe side."""

    @abstractmethod
    def restrict(self, coordinates: np.ndarray) -> "SmoothTerm":
        """The term on these coordinates."""

    def cancels_threshold(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """A mask of the coordinates whose L1 penalty it offsets exactly, from this point outwards."""
        return np.zeros(len(theta), bool)


class FixedRidge(SmoothTerm):
    """Σ weight_j θ_j² / 2, whatever λ is: the ridge part of Zou and Hastie's elastic net."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights

    def value(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return theta**2 @ self.weights / 2

    def gradient(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return theta * self.weights

    def curvature(self, lam: float, theta: np.ndarray) -> np.ndarray:
        return self.weights

    @property
    def largest_curvature(self) -> np.ndarray:
        return self.weights

    def restrict(self, coordinates: np.ndarray) -> "FixedRidge":
        return FixedRidge(self.weights[coordinates])
