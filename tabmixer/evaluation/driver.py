"""An evaluation from start to end: score the folds that have no score yet, then write the tables."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256

import numpy as np

from tabmixer.data.dataset import Dataset
from tabmixer.data.splits import Indices
from tabmixer.errors import RunError
from tabmixer.evaluation.formats import Table, require_own_table
from tabmixer.evaluation.inference import Timing
from tabmixer.evaluation.jobs import AllRows, FoldJob, FoldJobs
from tabmixer.evaluation.methods import MEAN, Method, Search
from tabmixer.evaluation.plan import Plan
from tabmixer.evaluation.protocol import Cell, Score
from tabmixer.evaluation.record import Record
from tabmixer.evaluation.tables import inference_table
from tabmixer.model.weights import Architecture
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Summary
from tabmixer.spec.general import Defaults
from tabmixer.spec.settings import Options, Settings
from tabmixer.training.final import Recipe
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.pool import WorkerPool, open_worker_pool
from tabmixer.workers.progress import ProgressReporter
from tabmixer.workers.sources import Phase


def nested_method(settings: Settings, dataset: Dataset) -> Method:
    settings = Defaults.current(len(dataset.X)).completing(settings)
    definition = settings.definition() | {"trials": settings.trials, "confirm": vars(settings.confirm)}
    return Method(f"TabMixer (nested search, {settings.trials} trials)", Search(json.dumps(definition)))


@dataclass
class Evaluation:
    plan: Plan
    options: Options
    reporter: ProgressReporter
    search: Callable[[Options, Indices], Summary]
    """For the plan's nested method: runs a search with the given test rows."""
    problems: dict[str, str] = field(default_factory=dict)
    """Why methods are missing from the tables, by their titles."""
    _timings: dict[str, list[Timing]] = field(default_factory=dict)

    def run(self, command: str) -> dict[str, Table]:
        folder = RunFolder(self.options.out)
        with folder.claimed():
            record = Record(folder.path, self.plan.protocol)
            for name in "comparison", *self.plan.experiments:
                require_own_table(folder.path / name)
            todo = [cell for cell in self.plan.cells() if record.get(cell) is None]
            on_workers = [cell for cell in todo if not isinstance(cell.method.how, Search)]
            if on_workers or "inference" in self.plan.experiments:
                log_path = folder.path / "evaluate.log"
                with open_worker_pool(self.options, log_path, TimeBudget(None), self.reporter) as pool:
                    self._run_on(pool, on_workers, record)
            for cell in todo:
                if isinstance(cell.method.how, Search):
                    record.add(cell, self._search_inside(cell))
            tables = self._tables(record)
            for name, table in tables.items():
                table.write(folder.path / name, command)
            return tables

    def _run_on(self, pool: WorkerPool, cells: list[Cell], record: Record) -> None:
        def keep_score(job: FoldJob, score: Score) -> None:
            assert job.cell
            record.add(job.cell, score)

        def keep_times(job: FoldJob, timings: list[Timing]) -> None:
            self._timings[job.method.title] = timings

        def phases(scored: list[Cell], timed: list[Method]) -> Iterator[Phase[FoldJob]]:
            yield FoldJobs("folds", [FoldJob(c.method, c) for c in scored], keep_score, self.problems, pool.budget)
            # A phase each, so that nothing runs beside a timing.
            for method in timed:
                yield FoldJobs("timings", [FoldJob(method)], keep_times, self.problems, pool.budget)

        data = self.plan.protocol.dataset
        rows, features = AllRows(self.plan.protocol), len(self.plan.protocol.encoding().feature_names)
        timed = self.plan.recipes if "inference" in self.plan.experiments else []
        trained = [cell for cell in cells if isinstance(cell.method.how, Recipe)]
        architectures = (
            Architecture.of(method.recipe.hyper, features, data.D.shape[1]) for method in self.plan.recipes
        )
        channel_count = max(architecture.channels for architecture in architectures) if trained or timed else None
        resources = pool.plan_resources(channel_count)
        self.reporter.log_info(f"{data} | {len(cells):,} folds to score | {resources.describe()}")
        pool.run_phases(phases(trained if resources.uses_gpu else cells, timed), rows, resources)
        if resources.uses_gpu and (baselines := [cell for cell in cells if isinstance(cell.method.how, str)]):
            # In GPU slots they would leave most cores idle.
            pool.run_phases(phases(baselines, []), rows, pool.plan_resources(None))

    def _search_inside(self, cell: Cell) -> Score:
        """An ordinary search, in a run folder of its own, whose test rows are the fold."""
        protocol, budget = self.plan.protocol, TimeBudget(None)
        name = f"{sha256(cell.method.key.encode()).hexdigest()[:8]}-repeat-{cell.repeat + 1}-fold-{cell.fold + 1}"
        options = replace(self.options, out=self.options.out / "nested" / name)
        self.reporter.log_info(f"Searching inside repeat {cell.repeat + 1}, fold {cell.fold + 1}, in {options.out}")
        test_rows = np.flatnonzero(protocol.fold_of(cell.repeat) == cell.fold)
        summary = self.search(options, test_rows)
        return Score(summary.test or {}, budget.elapsed_seconds, " and ".join(summary.hardware))

    def _tables(self, record: Record) -> dict[str, Table]:
        if MEAN.title in self.problems:
            raise RunError(f"not even the mean predictor could be scored: {self.problems[MEAN.title]}")
        tables = self.plan.tables(record)
        if self._timings:
            tables["inference"] = inference_table(f"{self.plan.protocol.dataset.name}: time to predict", self._timings)
        left_out = [f"{title} failed, and is left out: {why.splitlines()[-1]}" for title, why in self.problems.items()]
        return {name: replace(table, notes=[*left_out, *table.notes]) for name, table in tables.items()}
