"""Selectors with what they make of one device: true, false, or an error with these words."""

from tests.support import objects as make

DEVICE = make.device(
    "gpu-0",
    attributes={
        "productName": "NVIDIA H100",
        "cores": 132,
        "ecc": True,
        "driverVersion": {"version": "550.54.15"},
        "resource.kubernetes.io/pcieRoot": "pci0000:00",
    },
)
_OWN = "device.attributes['gpu.nvidia.com']"
_MEMORY = "device.capacity['gpu.nvidia.com'].memory"

SELECTORS = {
    f"{_OWN}.productName.lowerAscii().matches('^nvidia h[0-9]+$')": True,
    f"{_OWN}.cores >= 100 && {_OWN}.ecc": True,
    f"{_OWN}.productName in ['A100', 'L40S']": False,
    "device.attributes['resource.kubernetes.io'].pcieRoot.startsWith('pci')": True,
    f"{_MEMORY} == quantity('81920Mi')": True,
    f"{_MEMORY}.isGreaterThan(quantity('85G')) && {_MEMORY}.add(1).isLessThan(quantity('86G'))": True,
    f"{_MEMORY}.asInteger() < 1024": False,
    f"{_OWN}.driverVersion.isGreaterThan(semver('550.54.15-rc.1'))": True,
    f"{_OWN}.driverVersion.major() == 550": True,
    f"{_OWN}.driverVersion.compareTo(semver('550.100.0')) >= 0": False,
    f"{_OWN}.driverVersion == '550.54.15'": "a version is not a string",
    f"cel.bind(gpu, {_OWN}, gpu.?missing.orValue('none') == 'none')": True,
    "!has(device.attributes['other.example.com'].model)": True,
    "'other.example.com' in device.attributes": False,
    f"{_OWN}.exists(name, name == 'ecc')": True,
    f"{_OWN}.missing == 1 || true": True,
    f"{_OWN}.missing == 1": "no such key",
    f"{_OWN}.productName > 3": "overload",
}
