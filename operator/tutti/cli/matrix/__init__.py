"""One job under four conditions, on plain Kubernetes and with Tutti: `tutti demo` and `doctor --matrix`.

It uses only the Kubernetes API, so it runs on any cluster. `bench` submits jobs and watches them, `cases`
is the experiment, and `view` prints it.
"""
