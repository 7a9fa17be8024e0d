"""Charts as inline SVG. Pygal lays them out, and the page's style sheet colours them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

_MOST_LABELS = 8
# A single column would fill the chart.
_FEWEST_COLUMNS = 8


def columns(name: str, title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> Markup:
    """Stacked columns, one for each label. `name` is the element's ID, and a series' name is its class."""
    chart = pygal.StackedBar(
        width=1100,
        height=240,
        margin=12,
        margin_right=40,
        max_scale=5,
        min_scale=2,
        style=Style(label_font_size=13, major_label_font_size=13),
        x_labels=[*labels, *[" "] * (_FEWEST_COLUMNS - len(labels))],
        x_labels_major_every=-(-len(labels) // _MOST_LABELS),
        show_minor_x_labels=False,
        truncate_label=-1,
        show_legend=False,
        value_formatter=lambda value: f"{value:,.10g}",
        disable_xml_declaration=True,
        js=[],
        css=[],
    )
    for kind, values in series.items():
        points = zip(labels, values, strict=True)
        chart.add(kind, [{"value": n or None, "label": f"{at}: {n:,.2f} {kind}"} for at, n in points])

    def for_the_page(root: Any) -> Any:
        # Pygal's own script and styles would be refused by the page's security policy.
        for child in [child for child in root if child.tag != "g"]:
            root.remove(child)
        for group in root.iterfind(".//*[@style]"):
            del group.attrib["style"]
        root.attrib.update({"id": name, "class": "columns", "role": "img", "aria-label": title})
        for index, kind in enumerate(series):
            for group in root.iterfind(f".//g[@class='series serie-{index} color-{index}']"):
                group.set("class", kind)
        return root

    chart.add_xml_filter(for_the_page)
    return Markup(chart.render(is_unicode=True))
