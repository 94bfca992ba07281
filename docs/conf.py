"""Sphinx settings. The build needs no network."""

import os
from pathlib import Path

import skfair_sampling
from skfair_sampling.cli._main import make_parser

project = "skfair_sampling"
release = skfair_sampling.__version__
author = project_copyright = "The skfair_sampling developers"

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples", "sg_execution_times.rst"]
templates_path = ["_templates"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False
copybutton_exclude = ".linenos, .gp, .go"  # copy the code without its prompts and output
plot_formats = [("png", 110)]
plot_html_show_formats = plot_html_show_source_link = False
plot_rcparams = {"figure.figsize": (7, 3.5), "figure.constrained_layout.use": True}
plot_apply_rcparams = True
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_sourcelink = False
html_sidebars = {"start": [], "choosing": [], "architecture": []}
html_theme_options = {
    "header_links_before_dropdown": 7,
    "navbar_align": "left",
    "secondary_sidebar_items": [],  # it would cut off code and tables
}

# The command-line reference is the commands' own help.
os.environ["COLUMNS"] = "84"
generated = Path(__file__).with_name("generated")
generated.mkdir(exist_ok=True)
for name, parser in make_parser()._subparsers._group_actions[0].choices.items():
    (generated / f"{name}.txt").write_text(parser.format_help(), encoding="utf-8")
