"""What a finished run has chosen, in the form that trains it again."""

from tabmixer.config import checked_hyperparameters
from tabmixer.model.saving import SavedModel
from tabmixer.runs.attributes import current_attributes
from tabmixer.runs.study_file import StudyFile
from tabmixer.training.refit import Part, Refit

_FEWEST_MEMBERS = 2


def refit_of(study: StudyFile, model: SavedModel) -> Refit:
    about, trials = current_attributes(study.attributes), study.get_trials()
    # The last starting point is the run's base, which holds its constants.
    base, settings = about["starting_points"][-1], about["settings"]

    def part(number: int) -> Part:
        # Format 2 has a pack for each seed of a trial.
        own, trial = [index for index, other in enumerate(model.trials) if other == number], trials[number]
        return Part(
            number,
            checked_hyperparameters(base | trial.params),
            max(_FEWEST_MEMBERS, sum(len(model.packs[index]) for index in own)),
            sum(model.shares[index] for index in own),
        )

    parts = list(map(part, dict.fromkeys(model.trials)))
    limits = about["data"]["rows"], settings["asha.max_epochs"], settings["asha.patience"]
    return Refit(parts, settings["validation.folds"], settings["seed"], model.arguments, *limits)
