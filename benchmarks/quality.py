"""Ways to fit a byte budget on a stock model, side by side.

python benchmarks/quality.py DATA --bytes 30 50
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import common
import torch

import hf_seqctl
from hf_seqctl.metrics import Outputs, compute
from hf_seqctl.metrics.report import markdown_table

COLUMNS = ["rouge1", "unfinished_rate", "overrun_rate"]
BYTES_PER_TOKEN = 4.5


def regex_constraint(write: hf_seqctl.SeqCtlPipeline, limit: int) -> Callable[[int, torch.Tensor], list[int]]:
    """lm-format-enforcer with a regular expression for up to `limit` printable ASCII characters."""
    from lmformatenforcer import RegexParser, TokenEnforcer, TokenEnforcerTokenizerData

    tokenizer, spelling = write.tokenizer, write.model.meter.spelling
    tokens = [(i, text, text.startswith(" ")) for i, text in enumerate(spelling.later_texts()) if text]
    data = TokenEnforcerTokenizerData(tokens, spelling.decode, tokenizer.eos_token_id, False, len(tokenizer))
    enforcer = TokenEnforcer(data, RegexParser(f"[ -~]{{1,{limit}}}"))
    return lambda row, ids: enforcer.get_allowed_tokens(ids.tolist()).allowed_tokens


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--bytes", type=int, nargs="+", default=[30, 50])
    parser.add_argument("--baseline-rows", type=int, help="run the slower baselines on the first rows only")
    parser.add_argument("--texts", type=Path, help="write every output to this JSON file")
    arguments = parser.parse_args()
    rows, write = common.read(arguments), common.load(arguments)
    sources = [row["source"] for row in rows]
    few = sources[: arguments.baseline_rows]
    stock = cache(lambda beams: common.uncut(write, sources, num_beams=beams))
    table, saved = [], {}

    def report(limit: int, name: str, texts: list[str], beams: int = 4) -> None:
        outputs = Outputs(
            texts, [row["references"] for row in rows[: len(texts)]], sources[: len(texts)], [limit] * len(texts)
        )
        used = [
            len(t.encode()) / limit for t, free in zip(texts, stock(beams), strict=False) if len(free.encode()) > limit
        ]
        scores = [*compute(outputs, COLUMNS).values(), 100 * sum(used) / max(len(used), 1)]
        table.append([str(limit), name, str(len(texts)), *(f"{score:.1f}" for score in scores)])
        saved.setdefault(f"{limit} {name}", texts)

    for limit in arguments.bytes:
        for beams, label in ((4, "4 beams"), (1, "greedy")):
            systems = {
                "fit": common.texts(write, sources, num_beams=beams, length_bytes=limit),
                "cut at a word": [common.cut_at_word(text, limit) for text in stock(beams)],
            }
            for name, texts in systems.items():
                report(limit, f"{name}, {label}", texts, beams)
        if len(few) < len(sources):
            for name in ("fit, 4 beams", "cut at a word, 4 beams"):
                report(limit, name, saved[f"{limit} {name}"][: len(few)])
        baselines: dict[str, dict[str, Any]] = {
            "fixLen": {"length_bytes": limit, "length_strategy": "fixlen"},
            "fixRng": {"length_bytes": limit, "min_length_bytes": max(limit - 5, 0), "length_strategy": "fixrng"},
            "token cap": {"max_new_tokens": round(limit / BYTES_PER_TOKEN)},
            "lm-format-enforcer": {"max_new_tokens": limit, "prefix_allowed_tokens_fn": regex_constraint(write, limit)},
        }
        for name, options in baselines.items():
            report(limit, name, common.texts(write, few, num_beams=4, **options))
    print(markdown_table(["bytes", "system", "rows", "ROUGE-1 F", "unfinished %", "over %", "used %"], table))
    if arguments.texts:
        arguments.texts.write_text(json.dumps(saved, ensure_ascii=False, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
