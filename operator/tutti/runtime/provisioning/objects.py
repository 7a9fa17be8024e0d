"""Listing, making and deleting the objects of orders."""

from collections.abc import Container

from tutti.cluster.client import ApiError, Client
from tutti.model import names
from tutti.model.raw import Json, Resource
from tutti.runtime.tasks import for_each


def order_of(raw: Json) -> str:
    return str(raw["metadata"]["labels"][names.ORDER])


async def sweep(
    client: Client, resource: Resource, namespace: str | None, wanted: Container[str]
) -> list[Json]:
    """Delete the objects whose order is not `wanted`, and return the others.

    There are none of a kind that is not served, and Tutti has made none of one that it may not list.
    """
    try:
        found = await client.items(resource, namespace, labelSelector=names.ORDER)
    except ApiError as error:
        if error.status in (403, 404):
            return []
        raise

    async def delete(raw: Json) -> None:
        metadata = raw["metadata"]
        await client.delete(resource.path(metadata["namespace"], metadata["name"]), metadata["uid"])

    await for_each((raw for raw in found if order_of(raw) not in wanted), delete, persist=True)
    return [raw for raw in found if order_of(raw) in wanted]


async def create(client: Client, resource: Resource, body: Json) -> Json | None:
    """The object as it was stored. None if it was there already."""
    try:
        return await client.create(resource, body)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
        return None
