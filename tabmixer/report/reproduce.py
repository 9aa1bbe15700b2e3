"""The space files and the commands that repeat the run, and what can make the repeat differ."""

from typing import Any

from tabmixer.report.commands import format_script, format_search, format_space_file, get_python_names
from tabmixer.report.run import Run

SPACE_FILE_NAME = "repeat.yaml"


def reproduce(run: Run) -> dict[str, Any]:
    summary = run.summary
    inherited_count = len(run.attributes["starting_points"]) - 1
    space_files = {SPACE_FILE_NAME: format_space_file(run, summary.confirm)}
    searches = []
    for number, command in enumerate(run.commands, 1):
        file_name = SPACE_FILE_NAME if command.confirm == summary.confirm else f"repeat-{number}.yaml"
        space_files[file_name] = format_space_file(run, command.confirm)
        options = command.options | {"space": file_name}
        if len(run.commands) > 1 or command.trials != summary.finished_trials:
            options["trials"] = command.trials
        if number > 1 or not inherited_count:
            options.pop("start_from", None)
        # In this run's own directory, the command would find the search finished and do nothing.
        searches.append(format_search(summary, command.data_arguments, options | {"out": run.beside("repeat")}))
    return {
        "file_name": SPACE_FILE_NAME,
        "space_files": space_files,
        "command": format_script(summary, searches),
        "python_names": get_python_names(summary),
        "inherited": inherited_count,
        "is_serial": all(command.options.get("slots") == 1 for command in run.commands),
        "has_failed_trials": len(run.finished) < len(run.trials),
    }
