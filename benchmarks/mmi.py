"""MMI decoding beside beam search, greedy decoding and nucleus sampling.

    python benchmarks/mmi.py DATA --model runs/dialogue-bidi --anti-lm runs/dialogue-antilm --rows 1000

--model gives the plain systems and, if it has a tuned Bidi, that one. --anti-lm is a folder with a tuned AntiLM;
without it, AntiLM() runs with its defaults.
"""

import json
import math
from pathlib import Path
from typing import Any

import common
import transformers

import hf_seqctl
from hf_seqctl.metrics import METRICS, Outputs, compute, interval
from hf_seqctl.metrics.report import markdown_table
from hf_seqctl.mmi.reranking import ranked
from hf_seqctl.mmi.scoring import pair_log_probs

COLUMNS = {"distinct1": 3, "distinct2": 3, "mean_words": 1, "top_ten_share": 1}


def perplexity(judge: hf_seqctl.SeqCtlModel, texts: list[str]) -> float:
    """Per token, of each text alone."""
    prompter = judge.prompter
    targets = judge.tokenizer([text.strip() for text in texts], add_special_tokens=False)["input_ids"]
    return math.exp(-sum(pair_log_probs(prompter, [[prompter.bos_id]] * len(texts), targets)) / sum(map(len, targets)))


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--anti-lm")
    parser.add_argument("--num-beams", type=int, default=8)
    parser.add_argument("--max-new-tokens", type=int, default=20)
    parser.add_argument("--systems", nargs="+", help="run only these")
    parser.add_argument("--judge", default="distilbert/distilgpt2", help="the model whose perplexity checks fluency")
    parser.add_argument("--texts", type=Path, help="write every output to this JSON file")
    arguments = parser.parse_args()
    arguments.prefix = arguments.prefix or (None if Path(arguments.model).is_dir() else "")
    rows, write = common.read(arguments), common.load(arguments)
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    tuned = arguments.anti_lm and transformers.AutoConfig.from_pretrained(arguments.anti_lm).generation_defaults["mmi"]
    beams, plain = {"num_beams": arguments.num_beams}, {"mmi": hf_seqctl.AntiLM(weight=0.0)}  # Plain, in our loop.
    systems: dict[str, dict[str, Any]] = {
        "beam": beams | plain,
        "greedy": {"num_beams": 1} | plain,
        "nucleus": {"num_beams": 1, "do_sample": True, "top_p": 0.9, "top_k": 0} | plain,
        "antiLM": beams | {"mmi": tuned or hf_seqctl.AntiLM()},
    }
    if write.model.config.generation_defaults.get("mmi", {}).get("method") == "bidi":
        systems["bidi"] = beams
    judge = hf_seqctl.AutoSeqCtlModel.from_pretrained(arguments.judge).to(arguments.device)
    table, saved = [], {}
    for name in arguments.systems or systems:
        transformers.set_seed(0)
        results = write(sources, max_new_tokens=arguments.max_new_tokens, progress=True, **systems[name])
        saved[name] = [result["generated_text"] for result in results]
        if name == "bidi":
            lists = ranked([result["candidates"] for result in results], hf_seqctl.Bidi(write.model))
            saved["bidi, default weights"] = [group[0].text for group in lists]
    for name in saved:
        outputs = Outputs(saved[name], references)
        bleu = "{:.2f} [{:.2f}, {:.2f}]".format(METRICS["bleu"].score(outputs), *interval(METRICS["bleu"], outputs))
        scores = [f"{score:.{COLUMNS[key]}f}" for key, score in compute(outputs, list(COLUMNS)).items()]
        table.append([name, bleu, *scores, f"{perplexity(judge, saved[name]):.0f}"])
    print(markdown_table(["system", "BLEU", *COLUMNS, "perplexity"], table))
    if arguments.texts:
        arguments.texts.write_text(
            json.dumps({"message": sources, **saved}, ensure_ascii=False, indent=1), encoding="utf-8"
        )


if __name__ == "__main__":
    main()
