"""The options and help text of every command. `tutti.cli.main` lists them.

Typer builds a command from a function: the parameters are the options, and the docstring is the help that
users read. `--help` loads every module here, so each imports its work inside the function that runs it.
`cluster` holds the commands that ask about a running cluster; each other module holds the command it names.
"""
