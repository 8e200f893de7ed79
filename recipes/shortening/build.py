"""Rebuild the shipped models: in about 50 minutes on two cores with bfloat16, and 10 more for the headline model.

    python recipes/shortening/build.py [--news NEWS_FOLDER]

A stopped build resumes. The headline model is rebuilt only with --news, which recipes/headline/README.md describes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from safetensors.torch import load_file, save_file

import hf_seqctl
from hf_seqctl.models.checkpoint import ADDED_WEIGHTS

RECIPES = Path(__file__).parents[1]


def export(trained: str, folder: str) -> None:
    """Copy a model into the package, with its added weights in half precision and its tokenizer without indents."""
    model = hf_seqctl.AutoSeqCtlModel.from_pretrained(trained)
    model.save_pretrained(folder)
    model.tokenizer.backend_tokenizer.save(str(Path(folder, "tokenizer.json")), pretty=False)
    path = Path(folder, ADDED_WEIGHTS)
    save_file(
        {name: weight.half() if weight.dim() > 1 else weight.clone() for name, weight in load_file(path).items()}, path
    )


def python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--news", metavar="NEWS_FOLDER")
    news = parser.parse_args().news
    python(RECIPES / "shortening" / "prepare.py", "runs/shortening-data")
    python("-m", "hf_seqctl.cli", "train", "shortening/train", "--resume")
    python("-m", "hf_seqctl.cli", "augment", "shortening/teach")
    export("runs/shortening-taught", hf_seqctl.DEFAULT_MODEL)
    if news:
        python(RECIPES / "headline" / "prepare.py", news, "runs/headline-data")
        python("-m", "hf_seqctl.cli", "train", "headline/train", "--resume")
        export("runs/headline", hf_seqctl.HEADLINE_MODEL)


if __name__ == "__main__":
    main()
