"""One module a command, each with a docstring, `EXAMPLES`, `add_arguments` and `run`."""
