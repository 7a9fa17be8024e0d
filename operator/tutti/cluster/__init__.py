"""All I/O with Kubernetes: the client, watches, writes, the Lease, and one adapter for each workload kind.

This package decides nothing, and imports only the model.
"""
