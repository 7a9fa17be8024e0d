"""The settings of every HTML template."""

from datetime import UTC, datetime

import jinja2
from markupsafe import Markup

from tutti.cli.output import age, clean
from tutti.model.wording import plural, some


def _printable(value: object) -> object:
    return clean(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("tutti.cli", ""),
    autoescape=True,
    finalize=_printable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(age=age, plural=plural, some=some)
_environment.filters.update(
    number=lambda value: f"{round(value, 2):,.10g}",
    utc=lambda at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}",
)


def render(template: str, /, **values: object) -> str:
    """Fill a template, named by its path in `tutti/cli`. Every value that it prints is escaped."""
    return _environment.get_template(template).render(values)
