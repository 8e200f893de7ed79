"""Copy a trained headline model into the package, with its added weights in half precision.

python recipes/headline/export.py runs/headline hf_seqctl/headline_model
"""

import argparse
from pathlib import Path

from safetensors.torch import load_file, save_file

import hf_seqctl
from hf_seqctl.models.checkpoint import ADDED_WEIGHTS
from hf_seqctl.training.recipe import Recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trained")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    generation = Recipe.from_file(Path(__file__).with_name("train.yaml")).generation
    hf_seqctl.AutoSeqCtlModel.from_pretrained(arguments.trained, **generation).save_pretrained(arguments.output)
    path = arguments.output / ADDED_WEIGHTS
    weights = {name: weight.half() if weight.dim() > 1 else weight.clone() for name, weight in load_file(path).items()}
    save_file(weights, path)


if __name__ == "__main__":
    main()
