"""How well predictions order the rows: the errors of AUC and concordance, and the Gini index."""

import numpy as np

from shrinkpath.families.concordance import concordance_error
from shrinkpath.families.outcome import Outcome


def auc_error(test: Outcome, scores: np.ndarray) -> float:
    """DeLong's standard error: each class adds the variance of its observations' places among the other class."""
    events = test.y[0]
    if test.trials is not None:
        observations = test.copies * test.trials
    else:  # the weights of proportions are trials
        observations = test.weights if (events % 1).any() else test.copies
    ranks = np.unique(scores, return_inverse=True)[1]
    variance = 0.0
    for own, other in ((events, 1 - events), (1 - events, events)):
        level = np.bincount(ranks, test.weights * other)
        places = (np.cumsum(level) - level / 2)[ranks] / level.sum()
        shares = test.weights / (test.weights @ own)
        count = observations @ own
        deviations = places - (shares * own) @ places
        variance += (own * (shares * deviations) ** 2 / observations).sum() * count / (count - 1)
    return float(np.sqrt(variance))


# The standard error of each metric that has one, from the rows and their η.
STANDARD_ERRORS = {"auc": auc_error, "concordance": concordance_error}


def gini(exposure: np.ndarray, amounts: np.ndarray, scores: np.ndarray) -> float:
    """Twice the area between the diagonal and the Lorenz curve of the amounts, with the lowest scores first."""
    ranks = np.unique(scores, return_inverse=True)[1]
    widths = np.bincount(ranks, exposure) / exposure.sum()
    rises = np.bincount(ranks, amounts) / amounts.sum()
    return float(1 - 2 * widths @ (np.cumsum(rises) - rises / 2))
