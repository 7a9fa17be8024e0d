"""The settings of every HTML template."""

import jinja2
from markupsafe import Markup

from tutti.cli.output import clean


def environment(package: str) -> jinja2.Environment:
    """Loads the templates that lie in the package. Every value that they print is escaped."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package, ""),
        autoescape=True,
        finalize=lambda value: (
            clean(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
