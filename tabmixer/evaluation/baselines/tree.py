"""One of scikit-learn's extremely randomised trees, kept without the labels that it stores at every node.

With them, a forest of 300 trees on Human Gene's 14,000 training rows and 68 labels could hold over 4 GB.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.tree import ExtraTreeRegressor

from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices

Features = NDArray[np.float32]

_NO_CHILD = -1
_COST_OF_READING_A_FEATURE = 16
"""In additions of a target."""


@dataclass(frozen=True)
class Tree:
    children: NDArray[np.int32]
    """(nodes, 2)"""
    feature: NDArray[np.int32]
    threshold: Array
    members: csr_array
    """(nodes, training rows): which rows each leaf holds."""
    work: int
    """Counts the operations that grew it: a budget in seconds would not repeat."""

    @classmethod
    def grow(
        cls,
        X: Features,
        targets: Array,
        rows: Indices,
        leaf_size: int,
        features: int,
        seed: int,
        weights: Array | None = None,
    ) -> "Tree":
        known = X if len(rows) == len(X) else np.asfortranarray(X[rows])
        model = ExtraTreeRegressor(min_samples_leaf=leaf_size, max_features=features, random_state=seed)
        # The input check, like scikit-learn's forests, swaps the warning filters of the whole process.
        tree = model.fit(known, targets[rows], None if weights is None else weights[rows], check_input=False).tree_
        places = (tree.apply(known).astype(np.int32), rows.astype(np.int32))
        return cls(
            np.column_stack([tree.children_left, tree.children_right]).astype(np.int32),
            tree.feature.astype(np.int32),
            tree.threshold.copy(),
            csr_array((np.ones(len(rows), bool), places), shape=(tree.node_count, len(X))),
            int(tree.n_node_samples.sum()) * (features + 2) * (targets.shape[1] + _COST_OF_READING_A_FEATURE),
        )

    def predict(self, X: Features, D: Array, weights: Array | None = None) -> Array:
        """The weighted mean of the training labels D in each row's leaf."""
        leaves, leaf_of_row = np.unique(self._leaves(X), return_inverse=True)
        members = self.members[leaves]
        if weights is not None:
            members.data = weights[members.indices]
        return (members @ D / members.sum(1)[:, None])[leaf_of_row]

    def _leaves(self, X: Features) -> Indices:
        node, moving = np.zeros(len(X), np.intp), np.arange(len(X))
        while len(moving := moving[self.children[node[moving], 0] != _NO_CHILD]):
            at = node[moving]
            goes_right = X[moving, self.feature[at]] > self.threshold[at]
            node[moving] = self.children[at, goes_right.view(np.int8)]
        return node
