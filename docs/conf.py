"""Sphinx's settings. ``make docs`` builds the manual into site/, and any warning fails it."""

import fastcv

project = "fastcv"
release = fastcv.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]

myst_heading_anchors = 3
default_role = "py:obj"  # So `name` in a docstring is a link.
smartquotes = False
autodoc_typehints = "none"  # The docstrings give the types in words.
numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fastcv {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_show_copyright = html_copy_source = False
