"""A model with learned length beside a stock model whose output is cut at a word.

    python benchmarks/learned_length.py DATA --bytes 30 50 75 [--rouge-155]

--rouge-155 also runs the Perl script ROUGE-1.5.5, which needs Perl's XML::Parser.
"""

import json
import tempfile
from pathlib import Path

import common

import hf_seqctl
from hf_seqctl.metrics import Outputs, compute
from hf_seqctl.metrics.report import markdown_table

COLUMNS = [
    "rouge1",
    "duc_rouge1",
    "duc_rouge2",
    "duc_rougeL",
    "overrun_rate",
    "repeat_rate",
    "invention_rate",
]


def rouge_155(outputs: Outputs) -> list[float]:
    """Recall of ROUGE-1, -2 and -L with `-m -b 75`."""
    from rouge_metric import PerlRouge

    with tempfile.TemporaryDirectory() as folder:
        script = PerlRouge(rouge_n_max=2, rouge_l=True, stemming=True, byte_limit=75, temp_dir=folder)
        scores = script.evaluate(list(outputs.texts), outputs.references)
    return [100 * scores[name]["r"] for name in ("rouge-1", "rouge-2", "rouge-l")]


def main() -> None:
    parser = common.parser(__doc__, model=hf_seqctl.HEADLINE_MODEL)
    parser.add_argument("--bytes", type=int, nargs="+", default=[30, 50, 75])
    parser.add_argument("--stock", default="google/flan-t5-small", help="the baseline; empty for none")
    parser.add_argument("--least-source-bytes", type=int, default=0)
    parser.add_argument("--exact-rows", type=int, default=0, help="also ask for exact lengths, on this many rows")
    parser.add_argument("--unplanned", action="store_true", help="also run the model with the budget as a ceiling only")
    parser.add_argument("--rouge-155", action="store_true")
    parser.add_argument("--texts", type=Path, help="write every output to this JSON file")
    arguments = parser.parse_args()
    rows = [row for row in common.read(arguments) if len(row["source"].encode()) >= arguments.least_source_bytes]
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    write = common.load(arguments)
    stock = common.uncut(common.load(arguments, arguments.stock), sources, num_beams=4) if arguments.stock else None
    table, saved = [], {}
    for limit in arguments.bytes:
        systems = {"model": common.texts(write, sources, length_bytes=limit)}
        if arguments.unplanned:
            trained, write.model.config.max_trained_length = write.model.config.max_trained_length, 0
            systems["model, told no length"] = common.texts(write, sources, length_bytes=limit)
            write.model.config.max_trained_length = trained
        if stock:
            systems["stock, cut"] = [common.cut_at_word(text, limit) for text in stock]
        for name, texts in systems.items():
            outputs = Outputs(texts, references, sources, [limit] * len(rows))
            slack = [
                limit - len(t.encode()) for t, s in zip(texts, sources, strict=True) if len(s.encode()) >= 3 * limit
            ]
            scores = [*compute(outputs, COLUMNS).values(), sum(slack) / max(len(slack), 1)]
            scores += rouge_155(outputs) if arguments.rouge_155 else []
            table.append([str(limit), name, *(f"{score:.2f}" for score in scores)])
            saved[f"{limit} {name}"] = texts
    header = ["bytes", "system", *COLUMNS, "slack (source >= 3x)"] + ["R-1 1.5.5", "R-2", "R-L"] * arguments.rouge_155
    print(f"{len(rows)} rows\n{markdown_table(header, table)}")
    if arguments.exact_rows:
        limits = [arguments.bytes[row % len(arguments.bytes)] for row in range(arguments.exact_rows)]
        saved["exact"] = common.texts(write, sources[: len(limits)], length_bytes=limits, min_length_bytes=limits)
        exact = sum(len(text.encode()) == limit for text, limit in zip(saved["exact"], limits, strict=True))
        print(f"Exact lengths: {exact} of {len(limits)}")
    if arguments.texts:
        arguments.texts.write_text(json.dumps(saved, ensure_ascii=False, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
