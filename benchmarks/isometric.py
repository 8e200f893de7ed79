"""Translations held near their source's length, as wu2019/isometric writes them, beside unconstrained ones.

    python benchmarks/isometric.py DATA

Sources of under 10 non-space characters, which the task exempts, are left out of the share and kept in BLEU.
"""

import json
import warnings
from pathlib import Path

import common

import hf_seqctl
from hf_seqctl.augment.recipe import AugmentRecipe
from hf_seqctl.augment.writer import relative_bounds
from hf_seqctl.metrics import Outputs
from hf_seqctl.metrics.report import score_table, scores_with_intervals

LEAST_CHARACTERS = 10


def nonspace(text: str) -> int:
    return len("".join(text.split()))


def within_a_tenth(texts: list[str], sources: list[str]) -> str:
    sizes = [(nonspace(text), nonspace(source)) for text, source in zip(texts, sources, strict=True)]
    hits = [10 * abs(written - size) <= size for written, size in sizes if size >= LEAST_CHARACTERS]
    return f"{sum(hits)} of {len(hits)} within 10% ({sum(hits) / len(hits):.1%})"


def main() -> None:
    recipe = AugmentRecipe.from_file("wu2019/isometric")
    parser = common.parser(__doc__, model=recipe.training["model"])
    parser.add_argument("--options", type=json.loads, default={}, help="more arguments of generate, as JSON")
    parser.add_argument("--texts", type=Path, help="write every output to this JSON file")
    parser.set_defaults(prefix=recipe.training["prompt_prefix"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hf_seqctl.LengthWarning)
    rows, write = common.read(arguments), common.load(arguments)
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    lower, upper = map(list, zip(*(relative_bounds(nonspace(text), 0.9, 1.1) for text in sources), strict=True))
    options = {"num_beams": recipe.synthesis_beams, **recipe.synthesis_options, **arguments.options}
    systems = {
        "unconstrained": common.uncut(write, sources, num_beams=options["num_beams"], max_new_tokens=128),
        "constrained": common.texts(write, sources, min_length_nonspace=lower, length_nonspace=upper, **options),
    }
    free, held = (Outputs(texts, references) for texts in systems.values())
    names = ["bleu"]
    scores = scores_with_intervals(free, names), scores_with_intervals(held, names, baseline=free)
    print(f"{len(rows)} rows\n{score_table(dict(zip(systems, scores, strict=True)))}")
    for name, texts in (systems | {"references": [row["target"] for row in rows]}).items():
        whole = sum(text.endswith(tuple('.!?"“”')) for text in texts)
        print(f"{name}: {within_a_tenth(texts, sources)}; {whole} of {len(texts)} end on a sentence mark or quote")
    if arguments.texts:
        arguments.texts.write_text(json.dumps(systems, ensure_ascii=False, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
