import numpy as np
from scipy.optimize import approx_fprime

from tabmixer.evaluation.baselines import baseline


def small(name, seed=0):
    """The baseline, with DDH-LDL's training cut short."""
    estimator = baseline(name, seed)
    return estimator.set_params(teacher_epochs=1, student_epochs=2) if name == "ddh_ldl" else estimator


def gradient_error(objective, W):
    """Against finite differences, relative to the gradient's size."""
    numeric = approx_fprime(W.ravel(), lambda flat: objective(flat.reshape(W.shape))[0], 1e-7)
    return np.linalg.norm(objective(W)[1].ravel() - numeric) / np.linalg.norm(numeric)


def noise(rows, features, labels=4, seed=0):
    """Labels that have nothing to do with the features."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, features)), rng.dirichlet(np.full(labels, 3.0), rows)
