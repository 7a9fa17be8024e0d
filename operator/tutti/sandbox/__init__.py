"""A real Kubernetes control plane on loopback with simulated nodes: for the demo, tests and benchmarks.

`core.Sandbox` is the way in. The operator never imports this package, and only `binaries` needs the
`sandbox` extra.
"""
