"""Ray Tune's searcher and scheduler, as thin adapters to the job queue.

A Tune trial is a worker, not a job: Tune places it, runs its steps and reports its death. Tune's own OptunaSearch and
ASHAScheduler would record stopped trials as COMPLETE, and could not resume.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tabmixer.workers.device import MAX_DETAIL_LENGTH, WorkerSettings
from tabmixer.workers.interrupts import defer_interrupts
from tabmixer.workers.jobs import JobData
from tabmixer.workers.queue import JobQueue
from tabmixer.workers.ray.actor import EventBatch, Worker
from tabmixer.workers.state import StopWorker, WorkerAction


def run_queue(queue: JobQueue, data: JobData, settings: WorkerSettings, storage_directory: Path) -> None:
    trainable = tune.with_resources(
        tune.with_parameters(Worker, data=data, settings=settings), partial(_get_request, settings.thread_count)
    )
    tuner = tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(queue),
            scheduler=_Scheduler(queue),
            num_samples=-1,
            # A worker is stopped only to release its device, or to get a new process.
            reuse_actors=False,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="search",
            storage_path=str(storage_directory),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    try:
        tuner.fit()
    except _DriverError as wrapper:
        raise wrapper.error from wrapper.error.__cause__


def _get_request(thread_count: int, config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"GPU": 1} if config.get("uses_gpu") else {"CPU": thread_count}])


class _DriverError(BaseException):
    """Carries our error past Tune, which would wrap it, attribute it to a trial, or first wait for every worker."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Adapter:
    def __init__(self, queue: JobQueue) -> None:
        super().__init__()
        self._queue = queue

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its components for Tuner.restore, which is never used: the study is the record."""
        return {}

    @contextmanager
    def use_queue(self) -> Iterator[JobQueue]:
        try:
            with defer_interrupts():
                yield self._queue
        except Exception as error:
            raise _DriverError(error) from None


class _Searcher(_Adapter, Searcher):
    def suggest(self, trial_id: str) -> Any:
        with self.use_queue() as queue:
            if worker := queue.request_worker(trial_id):
                return {"uses_gpu": worker.uses_gpu}
            return Searcher.FINISHED if queue.is_finished else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The scheduler informs the queue."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(_Adapter, FIFOScheduler):
    def __init__(self, queue: JobQueue) -> None:
        super().__init__(queue)
        self._trials: dict[str, Trial] = {}

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._trials[trial.trial_id] = trial
        # Tune does this only when it requests the actor. `fit` fails at its end on a trial that was stopped earlier.
        trial.init_local_path()

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        self._on_events(trial, result["batch"])
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with self.use_queue() as queue:
            _, _, error = Path(trial.error_file).read_text().partition("\n")
            queue.on_worker_lost(trial.trial_id, error.strip()[-MAX_DETAIL_LENGTH:])

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Called in every iteration of Tune's loop. With no trial chosen, pending trials start in order."""
        with self.use_queue() as queue:
            for action in queue.poll():
                self._apply_action(tune_controller._tune_controller, self._trials[action.worker_id], action)
        return None

    def _apply_action(self, controller: Any, trial: Trial, action: WorkerAction) -> None:
        actor: Any = trial.temporary_state.ray_actor
        if isinstance(action, StopWorker):
            if action.force:
                ray.kill(actor)
            controller.stop_trial(trial)
        elif action.awaits_events:
            # Private names: Tune's own `train` call takes no argument, and cannot pause while a worker is idle.
            controller._schedule_trial_task(
                trial,
                "exchange",
                (action.commands,),
                on_result=self._on_events,
                on_error=controller._trial_task_failure,
            )
        else:
            actor.send_commands.remote(action.commands)

    def _on_events(self, trial: Trial, batch: EventBatch) -> None:
        with self.use_queue() as queue:
            queue.on_events(trial.trial_id, batch.events)
