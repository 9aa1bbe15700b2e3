"""Whether speed costs accuracy: the best held-out KL of the fast path and of fp32, over five seeds."""

from collections.abc import Iterator
from statistics import fmean, stdev

from benchmarks.support import DEVICE, Row
from tabmixer.config import Hyperparameters
from tabmixer.data.loading import load_dataset
from tabmixer.data.splits import split_rows
from tabmixer.errors import InputError
from tabmixer.model.backend import Backend, fastest_backend
from tabmixer.model.threads import torch_threads
from tabmixer.training.cross_validation import CrossValidation, EarlyStopping
from tabmixer.training.curve import Curve

EPOCHS = {"yeast_alpha": 15, "digits": 50}
HYPER = Hyperparameters(aug_floor=0.5, learning_rate=2e-3)


def run() -> Iterator[Row]:
    with torch_threads(1):
        yield from _measure()


def _measure() -> Iterator[Row]:
    for name, epochs in EPOCHS.items():
        try:
            data = load_dataset(name)
        except InputError:
            yield {"data": f"{name}: not available; set TABMIXER_DATA"}
            continue
        split = split_rows(data.X, folds=5, test_fraction=0.2, seed=1024)
        rows = data.X[split.search_rows], data.D[split.search_rows], split.fold_of
        fastest = fastest_backend(DEVICE)
        fast, exact = CrossValidation(*rows, fastest), CrossValidation(*rows, Backend(DEVICE))
        for path, cv in {str(fastest): fast, "fp32": exact}.items():
            scores, errors = [], []
            for seed in range(5):
                training, curve = cv.training(HYPER, seed), Curve()
                EarlyStopping(training, cv.validation, curve).run(epochs, patience=epochs)
                scores.append(curve.best_kl)
                exact_kl = exact.validation.fold_kl(exact.validation.predict(training.pack, training.scaled))
                errors.append(abs(curve.kl[epochs] - fmean(exact_kl)))
            row = {"data": name, "path": path, "mean KL": f"{fmean(scores):.5g}", "std over seeds": stdev(scores)}
            yield row | {"validation's largest error against fp32": max(errors)}
