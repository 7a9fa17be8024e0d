"""The leader's part in history: `recorder` writes it, and `queries` answers those who may not read the store.

Both only follow what is stored in the cluster, and run beside the engine, so admission never waits for them.
Whatever has no PodGroup makes its own records, and gives them to `Recorder.add`.
"""
