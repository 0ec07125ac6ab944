"""Build the manual with: sphinx-build -W docs docs/_build"""

project = html_title = "fitkit"
extensions = ["myst_parser"]
exclude_patterns = ["_build"]
myst_heading_anchors = 4
html_theme = "furo"
html_show_copyright = False
