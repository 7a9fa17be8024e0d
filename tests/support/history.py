"""Records of history, made by hand, and a place to store them without a control plane."""

from msgspec.structs import replace

from tutti.cluster.client import ApiError
from tutti.model.history.records import DecisionRecord, UsageRecord
from tutti.model.resources import HISTORY_BATCHES


def usage(name, start, end, size=1, **fields):
    """A gang that held `size` GPUs for all of this time, and succeeded."""
    about = name, 0, 0, end, "ml", name, "default", "", "", "", 1
    record = UsageRecord(*about, start, start, start, end, size * (end - start), phase="Succeeded")
    return replace(record, **fields)


def decision(name, at, action, number=0, **fields):
    return replace(DecisionRecord(name, number, at, "ml", name, "default", 1, action), **fields)


class BatchesInMemory:
    """As much of the API server as a `BatchStore` uses."""

    def __init__(self):
        self.objects, self._version = {}, 0

    async def create(self, _, body):
        self._version += 1
        body["metadata"]["resourceVersion"] = str(self._version)
        self.objects[HISTORY_BATCHES.path(name=body["metadata"]["name"])] = body

    async def delete(self, path):
        self.objects.pop(path, None)

    async def call(self, _, path, **options):
        if path == HISTORY_BATCHES.path():
            return {"items": list(self.objects.values())}
        if path not in self.objects:
            raise ApiError(404, f"{path} not found")
        return self.objects[path]
