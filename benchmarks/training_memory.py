"""Peak memory of a short training run, on some rows and on ten times as many.

python benchmarks/training_memory.py DATA --rows 8000
"""

import json
import resource
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import common
from timing import in_fresh_process

from hf_seqctl.training.recipe import Recipe
from hf_seqctl.training.run import train


def peak_megabytes(model: str, file: Path) -> float:
    common.parser(None)
    keys = {"length_method": "lenemb", "lora_rank": 4, "max_steps": 1, "per_device_train_batch_size": 1}
    with redirect_stdout(sys.stderr):
        train(Recipe.from_keys({"model": model, "dataset": str(file), "output_dir": str(file.with_suffix("")), **keys}))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def main() -> None:
    parser = common.parser(__doc__)
    parser.set_defaults(split="train", rows=8000)
    arguments = parser.parse_args()
    lines = [json.dumps(row) + "\n" for row in common.read(arguments)]
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            file = Path(folder, f"rows{times}.jsonl")
            file.write_text("".join(lines * times))
            print(f"{len(lines) * times} rows: {in_fresh_process(peak_megabytes, arguments.model, file):.0f} MB")


if __name__ == "__main__":
    main()
