"""Rebuild the shipped shortening model, in about 45 minutes on two cores with bfloat16. A stopped build resumes.

python recipes/shortening/build.py
"""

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
    python(RECIPES / "shortening" / "prepare.py", "runs/shortening-data")
    python("-m", "hf_seqctl.cli", "train", "shortening/train", "--resume")
    export("runs/shortening", hf_seqctl.DEFAULT_MODEL)


if __name__ == "__main__":
    main()
