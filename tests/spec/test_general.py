import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.config import KINDS, checked
from tabmixer.search.explore.sampling import get_initial_configurations
from tabmixer.spec.general import Defaults, general_asha, portfolio
from tabmixer.spec.space import Choices, Range
from tabmixer.spec.space_file import read_settings


@given(st.integers(10, 10**8))
def test_the_general_space_holds_the_whole_portfolio_at_any_size(rows):
    settings = Defaults.current(rows).completing(read_settings(None, data="digits"))
    space, chosen = settings.space, portfolio(rows)
    assert all(map(space.holds, chosen))
    assert [params for _, params in get_initial_configurations(space, [vars(space.base)], chosen)] == list(
        map(space.nearest, chosen)
    )
    assert len({space.key(one) for one in chosen}) == len(chosen) >= 6
    assert {"auto", "common"} <= {one["scaling"] for one in chosen}
    assert {"depth", "width", "learning_rate", "alpha", "aug_width", "channels", "bins"} <= space.varied.keys()
    assert 0 in space.varied["aug_scale"]
    assert settings.asha.rungs()
    assert all(checked(name, value, KINDS[name]) == value for name in space.varied for value in space.extremes(name))


def test_long_epochs_get_early_rungs():
    assert [general_asha(rows)["min_epochs"] for rows in (300, 3000, 600_000)] == [25, 11, 1]


def test_the_batch_grows_with_the_table():
    assert [portfolio(rows)[0]["batch_size"] for rows in (10, 300, 700, 3000, 600_000)] == [32, 32, 64, 128, 512]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", (1, 60, 5)), ("asha: {patience: 9, min_epochs: 99}", (99, 99, 9)), ("space: {depth: [1, 2]}", (5, 135, 20))],
)
def test_the_size_decides_only_what_the_file_leaves_to_the_general_space(tmp_path, text, expected):
    (tmp_path / "space.yaml").write_text(f"data: digits\n{text}")
    asha = Defaults.current(600_000).completing(read_settings(tmp_path / "space.yaml")).asha
    assert (asha.min_epochs, asha.max_epochs, asha.patience) == expected


@given(st.floats(0, 500) | st.integers(0, 500))
def test_the_nearest_value_is_in_its_dimension_and_of_its_type(value):
    for dimension in Range(1, 12, log=True), Range(32, 256, step=32), Range(0.0, 0.3, step=0.1), Range(0.1, 9.0):
        nearest = dimension.nearest(value)
        assert nearest in dimension
        assert isinstance(nearest, int) == isinstance(dimension.low, int) or nearest == value
    assert Choices((8, "features", 300)).nearest(value) == (8 if value <= 154 else 300)
    assert Choices(("common", "none")).nearest("auto") is Range(0.0, 1.0).nearest("auto") is None


@pytest.mark.parametrize(("text", "share"), [("{banks: 2}", 0.2), ("{seeds: 5}", 1), ("{seeds: 5, share: 0.1}", 0.1)])
def test_finalists_and_seeds_that_are_asked_for_are_not_cut_by_the_default_share(tmp_path, text, share):
    (tmp_path / "space.yaml").write_text(f"data: digits\nconfirm: {text}")
    assert read_settings(tmp_path / "space.yaml").confirm.share == share
