"""Commands and their rendering. The program is also `kubectl tutti`, and takes kubectl's options.

`main` lists the commands, and `commands` has their options and help. A command imports its work only when it
runs, so that `--help` stays fast. The work is in:

- `gangs`: read or annotate PodGroups (`list`, `explain`, `timeline`, `evidence`, `cancel` and the like).
- `capacity`: simulate on a copy of the cluster (`fit`, `inventory`).
- `report`, `doctor`, `volcano` (for `convert`) and `matrix` (for `demo` and `doctor --matrix`).

Every command goes the same way. `frame` reads the command line. `common.with_cluster` connects with the
user's own credentials, never the operator's. The answer goes through `output`, as text or as data, which
keeps text from the cluster from acting on the terminal. A failure is a `Problem`: one line with the cause and
the fix, and exit status 2. Status 1 is kept for the answer no. Nothing is cached between runs.

To add a command, write its function in `commands/`, register it in `main`, and describe it in
docs/commands.md.
"""
