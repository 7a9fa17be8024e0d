"""Figures as a Markdown table, for the docs."""


def table(rows):
    """The first row is the header."""
    header, *body = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])
