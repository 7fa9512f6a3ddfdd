"""How well predicted classes agree with the true ones. All counts are weighted."""

import numpy as np
import pandas as pd

from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome


def confusion_matrix(family: Family, test: Outcome, eta: np.ndarray, labels: list) -> pd.DataFrame:
    predicted, weights = family.predicted_classes(eta)[0], family.class_shares(test.y) * test.weights
    counts = np.array([np.bincount(predicted, row, len(labels)) for row in weights])
    if np.allclose(counts, counts.round(), rtol=0, atol=1e-8):
        counts = counts.round().astype(np.int64)
    return pd.DataFrame(counts, pd.Index(labels, name="actual"), pd.Index(labels, name="predicted"))


def rates_by_class(confusion: pd.DataFrame) -> pd.DataFrame:
    """Each class against the rest."""
    counts = confusion.to_numpy()
    hits, actual, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    rates = {
        "count": actual,
        "sensitivity": hits / actual,
        "specificity": 1 - (predicted - hits) / (counts.sum() - actual),
        "precision": hits / predicted,
    }
    return pd.DataFrame(rates, confusion.index.rename("class"))


def roc_curves(family: Family, test: Outcome, eta: np.ndarray, labels: list) -> pd.DataFrame:
    """For the event, or for each class against the rest. A row calls probabilities ≥ `threshold` positive."""
    curves = []
    for label, shares, scores in zip(labels[-len(test.y) :], test.y, family.mean(eta)[0], strict=True):
        thresholds, ranks = np.unique(-scores, return_inverse=True)
        hits, alarms = (np.append(0, np.bincount(ranks, test.weights * s).cumsum()) for s in (shares, 1 - shares))
        curve = {
            "class": label,
            "threshold": np.append(np.inf, -thresholds),
            "false_positive_rate": alarms / alarms[-1],
            "true_positive_rate": hits / hits[-1],
        }
        curves.append(pd.DataFrame(curve))
    return pd.concat(curves, ignore_index=True)
