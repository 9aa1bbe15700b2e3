"""The work that is timed: the paper's shapes, and others that the code was not tuned to."""

from dataclasses import dataclass, replace

from benchmarks.support import ROOT
from tabmixer.config import KINDS, PRESETS, Hyperparameters
from tabmixer.search.explore.sampling import Sampler
from tabmixer.spec.space_file import read_settings

PAPER = Hyperparameters(**{name: PRESETS["paper"][name] for name in KINDS} | {"pretrain_epochs": 0})
SMALL = Hyperparameters(depth=4, width=128, aug_width=8, aug_floor=0.5, batch_size=256)
SHIPPED = {"human_gene": (36, 68), "yeast_alpha": (24, 18), "mnist": (28, 56), "digits": (28, 56)}
LARGEST_BATCH = 1024
"""At MNIST's batch of 20,000, the plain model's activations could take over 25 GB."""


@dataclass(frozen=True)
class Shape:
    group: str
    features: int
    labels: int
    hyper: Hyperparameters
    rows: int = 0
    """That each fold trains on; by default, twelve batches."""

    def __str__(self) -> str:
        h, rows = self.hyper, f", {self.rows:,} rows" if self.rows else ""
        channels = "no stem" if h.channels == "features" else f"{h.channels} channels"
        copies = self.features if h.aug_width == "features" else h.aug_width
        model = f"{self.features:,} features, {channels}, depth {h.depth}, width {h.width}, {copies} copies"
        return f"{model}, batch {h.batch_size}{rows}"


def drawn(space_name: str, seed: int) -> Shape:
    space = read_settings(ROOT / "search_spaces" / f"{space_name}.yaml").space
    hyper = space.hyperparameters(Sampler(space, []).propose(seed, {}))
    hyper = replace(hyper, batch_size=min(hyper.batch_size, LARGEST_BATCH), pretrain_epochs=0)
    return Shape("random", *SHIPPED[space_name], hyper)


def all_shapes() -> list[Shape]:
    return [
        Shape("paper", 36, 68, PAPER),
        Shape("paper", 24, 18, PAPER),
        Shape("small", 36, 68, SMALL),
        Shape("small", 24, 18, Hyperparameters()),
        *(drawn(name, seed) for seed, name in enumerate([*SHIPPED, *SHIPPED], start=100)),
        Shape("wide", 243, 6, SMALL),
        Shape("wide", 1869, 5, replace(SMALL, aug_width=4)),
        Shape("long", 36, 68, SMALL, rows=600_000),
    ]
