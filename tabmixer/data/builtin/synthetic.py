"""Our reconstruction of the paper's synthetic set, from images of handwritten digits."""

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from tabmixer.data.dataset import Array

_FEATURES = 28
_LABEL_POSITIONS = np.linspace(-1, 10, 56)
_VARIANCE = 0.5


def synthesise(pixels: Array, digits: NDArray[np.integer]) -> tuple[Array, Array]:
    """(rows, pixels) in [0, 1] and (rows,) -> 28 principal components, and a Gaussian around each digit."""
    X = PCA(_FEATURES, svd_solver="covariance_eigh").fit_transform(pixels)
    density = np.exp(-((_LABEL_POSITIONS - digits[:, None]) ** 2) / (2 * _VARIANCE))
    # Rounded, because the last bits of a PCA differ between machines.
    return X.astype(np.float32).astype(np.float64), density / density.sum(1, keepdims=True)
