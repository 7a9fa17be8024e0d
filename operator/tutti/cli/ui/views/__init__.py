"""One module for each part of the page. A view takes a `Visit`, and returns a template and its values."""
