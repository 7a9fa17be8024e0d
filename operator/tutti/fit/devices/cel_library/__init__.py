"""The functions that Kubernetes adds to CEL. Each module has a table of them."""

from itertools import product
from typing import Any

from cel_expr_python import cel

from tutti.fit.devices.cel_library import formats, lists, network, quantities, strings, values, versions


def declarations() -> list[Any]:
    overloads: dict[str, list[Any]] = {}
    for module in (formats, lists, network, quantities, strings, values, versions):
        for name, takes, returns, function in module.FUNCTIONS:
            known = overloads.setdefault(name.removeprefix("."), [])
            for kinds in product(*(each if isinstance(each, tuple) else [each] for each in takes)):
                known.append(cel.Overload(f"{name}_{len(known)}", returns, kinds, name[0] == ".", function))
    return [cel.FunctionDecl(name, known) for name, known in overloads.items()]
