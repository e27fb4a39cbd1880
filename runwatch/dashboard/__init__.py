"""The web pages. `renderer.py` turns the modules in `pages/` and `panels/` into HTML."""
