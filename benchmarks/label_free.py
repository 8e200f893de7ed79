"""An adapter that learned length from its own texts, beside search alone on its base model, with paired intervals.

    seqctl augment wu2019/label_free_length --dataset DATA --output_dir ADAPTER
    python benchmarks/label_free.py DATA --model ADAPTER --rows 300

Both get the adapter's prompt and generation defaults.
"""

import json
from pathlib import Path

import common
import numpy as np

from hf_seqctl.metrics import Metric, Outputs, interval, metric_named, paired_p_value
from hf_seqctl.metrics.report import markdown_table

METRICS = ["slack", "rouge1", "rouge2", "rougeL", "unfinished_rate", "repeat_rate", "invention_rate", "overrun_rate"]


def gain_over(baseline: Outputs, metric: Metric) -> Metric:
    """The difference from `baseline` on the same rows, so that its interval is paired."""
    return Metric(
        lambda outputs: np.hstack([metric.rows(outputs), metric.rows(baseline)]),
        lambda sums: float(np.subtract(*map(metric.combine, np.split(sums, 2)))),
    )


def comparison(metric: Metric, learned: Outputs, search: Outputs) -> list[str]:
    gain = gain_over(search, metric)
    return [
        f"{metric.score(search):.2f}",
        f"{metric.score(learned):.2f}",
        "{:+.2f} [{:+.2f}, {:+.2f}]".format(gain.score(learned), *interval(gain, learned)),
        f"{paired_p_value(metric, learned, search):.3f}",
    ]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--bytes", type=int, nargs="+", default=[30, 50, 75])
    parser.add_argument("--texts", type=Path, help="write every output to this JSON file")
    arguments = parser.parse_args()
    rows = common.read(arguments)
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    adapter = common.load(arguments)
    config = adapter.model.config
    arguments.prefix = config.prompt_prefix
    base, table, saved = common.load(arguments, config.base_model), [], {}
    for limit in arguments.bytes:
        outputs = []
        for name, write in {"adapter": adapter, "search": base}.items():
            texts = common.texts(write, sources, **config.generation_defaults, length_bytes=limit)
            saved[f"{limit} {name}"] = texts
            outputs.append(Outputs(texts, references, sources, [limit] * len(rows)))
        table += [[str(limit), name, *comparison(metric_named(name), *outputs)] for name in METRICS]
    print(f"{len(rows)} rows\n{markdown_table(['bytes', 'metric', 'search', 'adapter', 'difference', 'p'], table)}")
    if arguments.texts:
        arguments.texts.write_text(json.dumps(saved, ensure_ascii=False, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
