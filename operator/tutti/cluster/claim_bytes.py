"""Changes a ResourceClaim without respelling its opaque config.

The API server compares that config byte by byte, and any write in JSON drops its spaces and reorders its
keys. So it refuses such a write as a change to an immutable field. Protobuf, which the scheduler uses,
carries the bytes through; the few fields that Tutti changes need no library for it.
"""

from collections.abc import Iterable

from tutti.cluster.client import Client
from tutti.model.raw import Json

PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\x00"
# Field numbers, from Kubernetes' generated.proto files.
_OBJECT = 2
_METADATA, _STATUS = 1, 3
_UID, _VERSION, _ANNOTATIONS, _FINALIZERS = 5, 6, 12, 14
_KEY, _VALUE = 1, 2
_RESERVED_FOR = 2
_CONSUMER = {"apiGroup": 1, "resource": 3, "name": 4, "uid": 5}

Message = list[tuple[int, bytes | int]]


async def update_claim(
    client: Client, path: str, metadata: Json, reserved_for: list[Json] | None = None, **params: str
) -> Json:
    """Like a merge patch of `metadata` (uid, resourceVersion, finalizers, annotations) and `reservedFor`."""
    async with client.open("GET", path, headers={"Accept": PROTOBUF}) as response:
        envelope = _parse((await response.read()).removeprefix(_MAGIC))
    claim = _inner(envelope, _OBJECT)
    claim = _with(claim, _METADATA, [_encode(_merged(_inner(claim, _METADATA), metadata))])
    if reserved_for is not None:
        users = (_encode([(_CONSUMER[k], v.encode()) for k, v in user.items()]) for user in reserved_for)
        claim = _with(claim, _STATUS, [_encode(_with(_inner(claim, _STATUS), _RESERVED_FOR, users))])
    body = _MAGIC + _encode(_with(envelope, _OBJECT, [_encode(claim)]))
    headers = {"Accept": "application/json"}
    return await client.call("PUT", path, body, content_type=PROTOBUF, params=params, headers=headers)


def _merged(stored: Message, change: Json) -> Message:
    stored = _with(stored, _UID, [change["uid"].encode()])
    stored = _with(stored, _VERSION, [change["resourceVersion"].encode()])
    if "finalizers" in change:
        stored = _with(stored, _FINALIZERS, (name.encode() for name in change["finalizers"]))
    notes = {key.encode(): value for key, value in change.get("annotations", {}).items()}
    kept = (entry for entry in _values(stored, _ANNOTATIONS) if _values(_parse(entry), _KEY)[0] not in notes)
    added = (
        _encode([(_KEY, key), (_VALUE, text.encode())]) for key, text in notes.items() if text is not None
    )
    return _with(stored, _ANNOTATIONS, [*kept, *added])


def _values(message: Message, number: int) -> list[bytes]:
    return [value for field, value in message if field == number and isinstance(value, bytes)]


def _inner(message: Message, number: int) -> Message:
    return _parse(b"".join(_values(message, number)))


def _with(message: Message, number: int, values: Iterable[bytes]) -> Message:
    return [*(entry for entry in message if entry[0] != number), *((number, value) for value in values)]


def _parse(data: bytes) -> Message:
    """Kubernetes' messages hold only integers and byte strings."""
    message: Message = []
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        value, at = _read_varint(data, at)
        if tag & 7 == 2:
            message.append((tag >> 3, data[at : at + value]))
            at += value
        else:
            message.append((tag >> 3, value))
    return message


def _encode(message: Message) -> bytes:
    return b"".join(
        _varint(field << 3 | 2) + _varint(len(value)) + value
        if isinstance(value, bytes)
        else _varint(field << 3) + _varint(value)
        for field, value in message
    )


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
