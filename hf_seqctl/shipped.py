"""The folders of the models that come with the package."""

from pathlib import Path

#: Shortens notices, interface strings, product titles and speech, and writes titles and descriptions for pages.
DEFAULT_MODEL = str(Path(__file__).parent / "shortening_model")
#: Writes English news headlines.
HEADLINE_MODEL = str(Path(__file__).parent / "headline_model")
