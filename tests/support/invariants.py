"""What must be true of a cluster that has come to rest."""


def holds(recorder):
    """What is held for pods that are still gated. At rest there is nothing."""
    gated = {pod["metadata"]["uid"]: pod for pod in recorder.gated()}
    nominated = [
        f"pod {pod['metadata']['name']}"
        for pod in gated.values()
        if pod["status"].get("nominatedNodeName")
        or "tutti.dev/placement" in pod["metadata"].get("annotations", {})
    ]
    reserved = [
        f"claim {claim['metadata']['name']}"
        for claim in recorder.claims()
        if any(user["uid"] in gated for user in claim.get("status", {}).get("reservedFor", ()))
    ]
    return nominated + reserved


def allocation_of(recorder, name):
    """The names of the devices in the claims whose names begin so."""
    return sorted(
        result["device"]
        for claim in recorder.claims()
        if claim["metadata"]["name"].startswith(name)
        for result in claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    )
