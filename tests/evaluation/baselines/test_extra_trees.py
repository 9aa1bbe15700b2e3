import numpy as np
from scipy.spatial.distance import pdist
from sklearn.tree import ExtraTreeRegressor

from tabmixer.evaluation.baselines import extra_trees
from tabmixer.evaluation.baselines.extra_trees import ExtraTrees, split_targets
from tabmixer.evaluation.baselines.tree import Tree
from tests.support import make_data


def test_a_compact_tree_predicts_what_scikit_learn_does():
    X, D = make_data()
    X, rows = X.astype(np.float32), np.arange(0, 150, 2)
    oracle = ExtraTreeRegressor(min_samples_leaf=3, max_features=4, random_state=5).fit(X[rows], D[rows])
    np.testing.assert_allclose(Tree.grow(X, D, rows, 3, 4, 5).predict(X, D), oracle.predict(X))


def test_split_targets_keep_the_distances_between_labels():
    D = make_data(labels=40)[1][np.arange(60) % 5]
    assert split_targets(D).shape == (60, 4)
    np.testing.assert_allclose(pdist(split_targets(D)), pdist(D), atol=1e-9)


def test_clean_labels_get_small_leaves_and_no_blend():
    X = np.random.default_rng(0).uniform(0.1, 0.9, (100, 1))
    chosen = ExtraTrees().fit(X, np.hstack([X, 1 - X])).settings_
    assert chosen["leaf_size"] == 1
    assert chosen["blend"] <= 0.01


def test_the_caps_bound_the_forest(monkeypatch):
    monkeypatch.setattr(extra_trees, "_MOST_ROWS_IN_A_TREE", 30)
    monkeypatch.setattr(extra_trees, "_MOST_WORK", 0)
    assert [tree.members.nnz for tree in ExtraTrees().fit(*make_data(rows=60)).trees_] == [30] * 10
