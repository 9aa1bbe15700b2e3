"""Part of `make test-cluster`: a search for each type of bad GPU, which together are too slow for `make test`."""

import pytest

from tests.cluster.test_bad_gpus import BAD_GPU_ID, check_search_with_faults, search

__all__ = ["search"]


@pytest.mark.parametrize("fault", ["full", "crowded", "exclusive", "too old", "broken", "crashing"])
def test_one_bad_gpu_of_four_costs_no_trial(search, fault):
    check_search_with_faults(search, {BAD_GPU_ID: fault})
