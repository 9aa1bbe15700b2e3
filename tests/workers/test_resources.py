from pathlib import Path
from unittest.mock import Mock

import pytest

from tabmixer.model.cuda_errors import UnusableGpu
from tabmixer.spec.settings import Options
from tabmixer.workers.ray import planning


def plan_resources(monkeypatch, gpu_count, **options):
    monkeypatch.setattr(planning, "_get_total", {"CPU": 8, "GPU": gpu_count}.get)
    return planning.plan_resources(64, Options(Path(), **options), False, Mock(), Mock())


@pytest.mark.parametrize(
    ("options", "capacity", "slot_count"),
    [({}, 2, 8), ({"slots": 4}, 1, 4), ({"slots": 5}, 2, 5), ({"trials_per_gpu": 3}, 3, 12)],
)
def test_each_gpu_has_one_worker_and_no_second_slot_while_another_has_none(monkeypatch, options, capacity, slot_count):
    resources = plan_resources(monkeypatch, 4, **options)
    assert resources.get_max_worker_count() == 4
    assert (resources.capacity, resources.get_max_slot_count()) == (capacity, slot_count)


def test_a_local_search_refuses_a_gpu_that_torch_cannot_use_unless_it_asks_for_cores(monkeypatch):
    monkeypatch.setattr(planning, "refuse_an_unusable_gpu", Mock(side_effect=UnusableGpu("too old")))
    with pytest.raises(UnusableGpu):
        plan_resources(monkeypatch, 0)
    resources = plan_resources(monkeypatch, 0, device="cpu", slots=2)
    assert (resources.uses_gpu, resources.thread_count, resources.get_max_slot_count()) == (False, 4, 2)
