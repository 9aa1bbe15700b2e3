from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabmixer.config import KINDS, PRESETS, Hyperparameters
from tabmixer.data.source import DataSource
from tabmixer.errors import InputError
from tabmixer.spec.general import Defaults
from tabmixer.spec.space import Choices, Range
from tabmixer.spec.space_file import read_settings
from tests.support import ROOT

CLEAN = """\
data: yeast_alpha
trials: 7
asha: {min_epochs: 2, max_epochs: 18}
space:
  depth: {low: 2, high: 12}
  learning_rate: [1e-4, 3E-3, 0.01]
  weight_decay: {low: 1e-4, high: 1, log: true}
  alpha: {low: 0, high: 1, step: 0.1}
  aug_width: [2, features]
  batch_size: 1e3
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **command_line):
        (tmp_path / "space.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_settings(tmp_path / "space.yaml", **command_line)

    return read


def test_ranges_choices_constants_and_defaults(read):
    settings = read(CLEAN)
    assert settings.space.varied == {
        "depth": Range(2, 12),
        "aug_width": Choices((2, "features")),
        "alpha": Range(0.0, 1.0, step=0.1),
        "learning_rate": Choices((0.0001, 0.003, 0.01)),
        "weight_decay": Range(0.0001, 1.0, log=True),
    }
    assert settings.space.base == Hyperparameters(batch_size=1000)
    assert type(settings.space.base.batch_size) is int
    assert type(settings.space.varied["alpha"].low) is float
    assert (settings.trials, settings.asha.rungs(), settings.validation.folds) == (7, [2, 6], 5)


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        "# α and β\n\n---\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("yeast_alpha", "Yeast-Alpha").replace("true", "True"),
        CLEAN.replace("trials: 7", "trials: '7'").replace("1e-4,", '"1e-4",'),
        "\n".join([*CLEAN.splitlines()[:4], *reversed(CLEAN.splitlines()[4:])]),
    ],
)
def test_the_file_as_people_save_it_means_the_same(read, variant):
    assert read(variant) == read(CLEAN)
    assert list(read(variant).space.varied) == list(read(CLEAN).space.varied)


def test_only_data_is_required(read):
    space = Defaults.current(rows=1797).completing(read("data: digits")).space
    assert {"depth", "width", "learning_rate", "alpha", "aug_width"} <= set(space.varied)


@pytest.mark.parametrize("rows", [100, 10_000])
def test_the_general_space_holds_the_defaults_but_gives_the_noise_as_numbers(read, rows):
    space = Defaults.current(rows).completing(read("data: digits")).space
    assert space.varied.keys() - space.admitted(vars(Hyperparameters())).keys() == {"aug_scale"}


def test_a_runs_own_defaults_fill_in_only_what_the_file_leaves_out(read):
    earlier = Defaults(vars(Hyperparameters(depth=7, width=9)), {})
    base = earlier.completing(read("data: digits\nspace: {width: 256}")).space.base
    assert (base.depth, base.width) == (7, 256)


def test_the_paper_preset_is_one_setting(read):
    settings = read("data: digits\npreset: paper")
    assert not settings.space.varied
    assert asdict(settings.space.base) | {"epochs": settings.asha.max_epochs} == PRESETS["paper"]


def test_a_path_is_relative_to_the_file_but_on_the_command_line_to_the_user(read, data_file, tmp_path, monkeypatch):
    assert read("data: data.mat").data == read("data: {path: data.mat}").data == DataSource(data_file)
    monkeypatch.chdir(tmp_path.parent)
    assert read("data: gone.mat", data=f"{tmp_path.name}/data.mat").data.location.absolute() == data_file


TABLE = 'data: {path: genes.csv, labels: "label_*", ignore: [id, 007], group: patient}'


def test_a_tables_columns_are_named_in_the_file_or_on_the_command_line(read, tmp_path):
    (genes := tmp_path / "genes.csv").touch()
    assert read(TABLE).data == DataSource(genes, labels=("label_*",), ignore=("id", "007"), group="patient")
    changed = read(TABLE, labels=("a", "b"), group=None, trials=3)
    assert (changed.data.labels, changed.data.group, changed.trials) == (("a", "b"), "patient", 3)


def test_other_data_keeps_the_files_columns_only_if_it_is_a_table_too(read, data_file, tmp_path):
    (tmp_path / "newer.xlsx").touch()
    assert read(TABLE, data=str(tmp_path / "newer.xlsx")).data.group == "patient"
    assert read(TABLE, data=str(data_file)).data == DataSource(data_file)
    assert read(TABLE, data="digits").data == DataSource("digits")


def test_no_file_is_the_default_search(read):
    assert read_settings(None, data="digits") == read("data: digits")
    with pytest.raises(InputError, match="give --data"):
        read_settings(None)


def test_all_mistakes_come_together_with_their_lines(read):
    with pytest.raises(InputError) as refusal:
        read("""\
data: yeast_alfa
trails: 10
space:
  depth: {low: 8, high: 2}
  learning_rate: {low: 0, high: 1e-2, log: true}
  width: [128, 0]
  alpha: 0
  beta: 0
  depth: 3
  Aug_Width: 4
  weight_decay: {low: 0, high: 1, log: true}
""")
    assert str(refusal.value).splitlines()[1:] == [
        "  line 1: 'yeast_alfa' is neither a file nor a built-in data set. Did you mean 'yeast_alpha'?",
        "  line 2: unknown key 'trails' in the file. Did you mean 'trials'?",
        "  line 4: the range of depth has low (8) above high (2)",
        "  line 5: the log range of learning_rate cannot start at 0; give a small positive low",
        "  line 6: width must be greater than or equal to 1, not 0",
        "  line 8: alpha and beta are both 0, which leaves no loss to train on",
        "  line 9: duplicate key 'depth' in space; it is already set on line 4",
        "  line 10: unknown key 'Aug_Width' in space. Did you mean 'aug_width'?",
        "  line 11: the log range of weight_decay cannot start at 0; give a small positive low",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("space: {depth: 2.5}", "depth must be a whole number, not 2.5"),
        ("space: {depth: true}", "cannot be true or false"),
        ("space: {depth: }", "depth has no value"),
        ("space: {depth: []}", "empty list"),
        ("space: {depth: [2, 3, 2]}", "lists 2 more than once"),
        ("space: {depth: [[2]]}", "must be a single value"),
        ("space: {depth: {low: 2}}", "needs both low and high"),
        ("space: {depth: {low:2, high: 4}}", "Put a space after the colon"),
        ("space: {depth: {min: 1, max: 4}}", "Choose from: low, high, log, step"),
        ("space: {depth: {low: 1, high: 4, step: 2}}", "whole steps"),
        ("space: {depth: {low: 1, high: 4, step: 0}}", "whole steps"),
        ("space: {alpha: {low: 1, high: 4, step: .nan}}", "whole steps"),
        ("space: {depth: {low: 1, high: 4, step: 1, log: true}}", "both log and step"),
        ("space: {aug_width: {low: 1, high: features}}", "needs numbers"),
        ("space: {aug_floor: 1.5}", "less than or equal to 1"),
        ("space: {learning_rate: .inf}", "learning_rate must be"),
        ("space: {learning_rate: '0,001'}", "must be a number, not '0,001'"),
        ("space: {scaling: {low: 1, high: 2}}", "list of choices"),
        ("space: {scaling: per-feature}", "Did you mean 'per_feature'"),
        ("space: {alpha: [0], beta: {low: 0, high: 0}}", "both 0"),
        ("space: {pretrain_epochs: [0, 135]}", r"less than asha.max_epochs \(135\)"),
        ("space: {epochs: 10}", "asha.max_epochs"),
        ("space: {lr: 0.1}", "Did you mean 'learning_rate'"),
        ("space: [depth]", "must hold 'key: value'"),
        ("depth: 3", "belongs under 'space'"),
        ("asha: {min_epochs: 9, max_epochs: 3}", "is above"),
        ("validation: {test_fraction: 20}", "less than 1"),
        ("validation: {folds: 1}", "greater than or equal to 2"),
        ("preset: papr", "Did you mean 'paper'"),
        ("seed: !!python/object/apply:os.getcwd ''", "cannot read"),
        ("seed: 2020-13-45", "cannot read"),
        ("\ttrials: 3", "tab"),
        ("space: {depth: [1, 2}", "expected ',' or ']'"),
        ("space: " + "[" * 5000, "nested more than 16 deep"),
        ("space: &a {depth: *a}", "unknown key 'depth' in depth"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_on_its_line(read, line, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(f"data: digits\n{line}\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("```yaml\ndata: digits\n```", "line 1: a ``` fence"),
        ("trials: 3", "'data' is missing"),
        ("data: gone.mat", "there is no data file .*gone.mat"),
        ("data: " + "x" * 5000, "neither a file"),
        ("data: digits # é".encode("cp1252"), "not UTF-8"),
        ("#" * 70_000, "larger than 64 KiB"),
        ("data: {labels: [a, b]}", "'data.path' is missing"),
        ("data: {path: digits, lables: a}", "Did you mean 'labels'"),
        ("data: {path: digits, labels: [[a]]}", "data.labels must be a single value"),
        ("data: digits\nlabels: [a, b]", "belongs under 'data'"),
        ("data: {path: a.csv, labels: *_share}", "in quotes"),
    ],
    ids=range(12),
)
def test_a_file_that_is_no_space_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_alias_bomb_is_never_expanded(read):
    levels = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 30))
    with pytest.raises(InputError, match="depth must be a single value"):
        read(f"data: digits\nk0: &k0 1\n{levels}space: {{depth: *k29}}")


words = st.sampled_from(
    [*KINDS, "low", "high", "log", "step", "0", "1", "2", "-1", "0.5", "1e-4", "features", "true", "~"]
)
yaml_values = st.recursive(
    words,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.lists(st.tuples(words, inner), max_size=4).map(lambda kv: f"{{{', '.join(map(': '.join, kv))}}}")
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(st.sampled_from(list(KINDS)), yaml_values)
def test_any_value_gives_a_space_or_a_located_mistake(tmp_path_factory, name, value):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(f"data: digits\nspace:\n  {name}: {value}")
    try:
        outcome = read_settings(path).space.extremes(name)
    except InputError as error:
        outcome = "line 3" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("name", "paper"),
    [
        ("human_gene", {"aug_width": 36}),
        ("yeast_alpha", None),
        ("mnist", {"aug_width": 28, "learning_rate": 3e-4, "batch_size": 20_000}),
        ("digits", None),
    ],
)
def test_shipped_spaces_search_the_core_and_hold_the_papers_values(name, paper):
    settings = read_settings(ROOT / "search_spaces" / f"{name}.yaml")
    space, searched = settings.space, {"depth", "width", "channels", "learning_rate", "alpha", "beta", "aug_width"}
    assert settings.data == DataSource(name)
    assert searched <= space.varied.keys()
    # The Human Gene space leaves out the defaults that do worse on its folds.
    excluded_defaults = {"channels", "learning_rate", "alpha"} if name == "human_gene" else set()
    assert searched - space.admitted(vars(Hyperparameters())).keys() == excluded_defaults
    if paper:
        values = PRESETS["paper"] | paper
        # The paper gives no length of pre-training.
        assert space.varied.keys() - space.admitted(values).keys() == {"pretrain_epochs"}
        assert (
            name != "human_gene"
            or space.values(space.admitted(values)) | {"pretrain_epochs": 50, "epochs": 500} == values
        )
