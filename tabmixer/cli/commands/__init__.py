"""A module for each subcommand, with an `add_command` that imports nothing heavy."""
