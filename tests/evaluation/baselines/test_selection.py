import numpy as np
import pytest

from tabmixer.evaluation.baselines import QUICK, baseline
from tabmixer.evaluation.baselines.selection import Examples, best_blend, prior
from tests.evaluation.baselines.support import noise


def test_the_best_blend_recovers_a_known_mixture():
    P, priors = noise(50, 1)[1], np.full(4, 0.25)
    assert best_blend(0.7 * P + 0.3 * priors, P, priors) == (pytest.approx(0, abs=1e-12), 0.3)


def test_noise_that_the_final_model_lacks_is_not_blended_away():
    rng = np.random.default_rng(0)
    signal, jitter = rng.normal(0, 0.02, (2, 5000, 1)) * [1, -1]
    D, priors = 0.5 + signal, np.full(2, 0.5)
    assert best_blend(D, D + jitter, priors)[1] == 0.45
    assert best_blend(D, D + jitter, priors, noise=jitter**2)[1] <= 0.1


def test_a_held_out_row_has_no_part_in_its_prior():
    D = noise(6, 1)[1]
    np.testing.assert_allclose(Examples(D, D).priors_without(np.array([0]))[0], prior(D[1:]))
    np.testing.assert_allclose(Examples(D, D, np.arange(6) // 2).priors_without(np.array([0]))[0], prior(D[2:]))


@pytest.mark.parametrize("name", QUICK)
def test_copies_of_rows_do_not_pass_for_signal(name):
    X, D = noise(400, 30)
    copies = np.arange(60).repeat(3)
    ours, mean = (-baseline(method, 0).fit(X[copies], D[copies]).score(X[60:], D[60:]) for method in (name, "mean"))
    assert ours < 1.1 * mean


@pytest.mark.parametrize("name", QUICK)
def test_no_degree_is_predicted_to_be_zero(name):
    X = np.linspace(-1, 1, 20)[:, None]
    assert baseline(name, 0).fit(X, np.eye(3)[(X[:, 0] > 0).astype(int)]).predict(X).min() > 0


@pytest.mark.parametrize("name", [*QUICK, "ldlsf"])
def test_settings_are_chosen_on_whole_groups(name):
    """A group's rows are alike, in features and labels, but nothing carries over to another group."""
    centres, D = noise(440, 30)
    groups = np.arange(40).repeat(8)
    X = centres[groups] + np.random.default_rng(0).normal(0, 0.01, (320, 30))

    def kl(method, *groups_given):
        return -baseline(method, 0).fit(X, D[groups], *groups_given).score(centres[40:], D[40:])

    assert kl(name, groups) < min(1.05 * kl("mean"), 0.95 * kl(name))


@pytest.mark.parametrize("groups", [[0] * 12, [0] * 11 + [1], [0] * 10 + [1, 2]])
@pytest.mark.parametrize("name", [*QUICK, "ldlsf", "lalot"])
def test_few_or_uneven_groups_are_no_obstacle(name, groups):
    X, D = noise(12, 3)
    np.testing.assert_allclose(baseline(name, 0).fit(X, D, groups).predict(X).sum(1), 1)
