"""Questions for CEL. `selectors.tsv` has each with Kubernetes' verdict; write `?` before a new one."""

import math
from pathlib import Path

from tests.fit.bench import parse
from tests.support import objects as make
from tutti.fit.budget import Budget, Meter
from tutti.fit.devices.cel import Selector

FILE = Path(__file__).with_name("selectors.tsv")
ABBREVIATIONS = {
    "$A": "device.attributes['gpu.nvidia.com']",
    "$M": "device.capacity['gpu.nvidia.com'].memory",
}
_ATTRIBUTES = {
    "model": "NVIDIA H100",
    "cores": 132,
    "ecc": True,
    "version": {"version": "550.54.15"},
    "address": "10.1.2.3",
    "numa": {"ints": [0, 1]},
    "modes": {"strings": ["a", "b"]},
    "flags": {"bools": [True]},
    "versions": {"versions": ["1.0.0", "2.0.0"]},
    "resource.kubernetes.io/pcieRoot": "pci0000:00",
}
SLICE = make.resource_slice("n0", [make.device("gpu-0", attributes=_ATTRIBUTES)])


def recorded():
    """The verdict of each selector: true, false, error, or rejected if it does not compile."""
    return {text: verdict for verdict, text in (line.split("\t") for line in FILE.read_text().splitlines())}


def in_full(text):
    for short, long in ABBREVIATIONS.items():
        text = text.replace(short, long)
    return text


def agrees(text, verdict):
    """Whether Tutti gives that verdict. The API server stores no rejected selector, so any error will do."""
    selector = Selector(in_full(text))
    ours = selector.test(parse(SLICE).devices[0], Budget(10**10, Meter(longest_call=math.inf)))
    if verdict in ("true", "false"):
        return ours is (verdict == "true")
    return isinstance(ours, str) and (verdict == "rejected" or not selector.unsupported)
