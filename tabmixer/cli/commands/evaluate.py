"""`tabmixer evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from tabmixer.cli.arguments import add_hardware_options, count, options_of
from tabmixer.cli.data_options import add_data_options, data_overrides
from tabmixer.errors import InputError, RunError
from tabmixer.machine import require_posix
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.interrupts import handle_interrupts

_EXPERIMENTS = ("ablations", "noise", "inference")


def add_command(commands: Any) -> None:
    about = "Compare methods by repeated cross-validation, on the same folds. Run it again to resume or extend it."
    parser = commands.add_parser("evaluate", help="compare methods by repeated cross-validation", description=about)
    parser.set_defaults(run=_run, resumes=True)
    add = parser.add_argument
    add("--data", metavar="NAME_OR_PATH", help="a built-in set or a file")
    add(
        "--methods",
        nargs="+",
        action="extend",
        metavar="METHOD",
        help="presets (default, paper), best.yaml files, run folders (for their best.yaml), "
        "and 'baselines' or any of: mean, bfgs_lld, "
        "ldl_lrr, ldlsf, lalot, ddh_ldl, knn, extra_trees (default: default baselines)",
    )
    add(
        "--experiments",
        nargs="+",
        default=[],
        choices=[*_EXPERIMENTS, "all"],
        help="the paper's other experiments, for each preset and best.yaml among the methods",
    )
    add("--repeats", type=count(100), metavar="N", help="of the cross-validation (default: 10, or 1 in time order)")
    add("--folds", type=count(100, least=2), default=5, metavar="N", help="default: 5")
    add("--seed", type=count(2**32 - 1, least=0), default=1024, metavar="N", help="default: 1024")
    add("--out", type=Path, metavar="DIR", help="where the tables go (default: results/evaluate-<the data's stem>)")
    add = parser.add_argument_group("an unbiased figure for a search").add_argument
    add("--nested", action="store_true", help="also run a whole search inside each fold's training rows")
    add("--space", type=Path, metavar="FILE", help="that search's space file (default: a general space)")
    add("--trials", type=count(1_000_000), metavar="N", help="in each of those searches")
    add_data_options(parser)
    add_hardware_options(parser)


def _run(arguments: argparse.Namespace) -> None:
    require_posix("evaluate")
    if (arguments.space or arguments.trials) and not arguments.nested:
        raise InputError("--space and --trials describe the searches of --nested; add it, or leave them out")
    if not (arguments.data or arguments.space):
        raise InputError("there is no data to evaluate on: give --data")
    from tabmixer.spec.space_file import read_settings

    settings = read_settings(arguments.space, trials=arguments.trials, **data_overrides(arguments))
    arguments.out = (arguments.out or Path("results", f"evaluate-{Path(settings.data.location).stem}")).expanduser()
    with handle_interrupts():
        from tabmixer.cli.closing import print_tables
        from tabmixer.cli.progress import progress_display
        from tabmixer.data.loading import load_dataset
        from tabmixer.evaluation.driver import Evaluation, nested_method
        from tabmixer.evaluation.methods import named_methods
        from tabmixer.evaluation.plan import Plan
        from tabmixer.evaluation.protocol import Protocol
        from tabmixer.evaluation.record import rules_of_evaluation
        from tabmixer.search.driver import run_search

        dataset = load_dataset(settings.data).with_rules(rules_of_evaluation(arguments.out))
        nested = [nested_method(settings, dataset)] if arguments.nested else []
        methods = [*nested, *named_methods(arguments.methods or ["default", "baselines"], dataset)]
        experiments = _EXPERIMENTS if "all" in arguments.experiments else arguments.experiments
        repeats = arguments.repeats or (10 if dataset.times is None else 1)
        plan = Plan(Protocol(dataset, arguments.folds, arguments.seed), repeats, methods, experiments)
        with progress_display() as reporter:
            for note in dataset.notes:
                reporter.log_info(note)
            evaluation = Evaluation(
                plan,
                options_of(arguments, settings),
                reporter,
                lambda options, test: run_search(
                    dataset, settings, options, TimeBudget(None), reporter, test, baselines=()
                ),
            )
            tables = evaluation.run(arguments.command_line)
        print_tables(tables, arguments.out)
    if evaluation.problems:
        raise RunError("\n".join(f"{title} failed: {why}" for title, why in evaluation.problems.items()))
