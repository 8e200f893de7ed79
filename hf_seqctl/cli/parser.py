"""Every command and flag of `seqctl`."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from ..length.presets import PRESETS, STRATEGIES, STYLES
from ..length.units import UNITS


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="seqctl", description="Generated text that fits a real limit.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, function, add_flags, summary in (
        ("generate", "generate:run", _generate, "Write a text that fits a budget, or one for each row of a file."),
        ("train", "launching:train", _recipe, "Train a model from a YAML recipe."),
        ("evaluate", "evaluate:run", _evaluate, "Generate for a data set at one or more budgets, and score the texts."),
        ("tune-mmi", "tune_mmi:run", _tune_mmi, "Tune MMI weights by MERT, and save them as the model's defaults."),
        ("augment", "launching:augment", _recipe, "Train with unpaired text, from a YAML recipe."),
        ("push", "push:run", _push, "Upload a model, a data set or the Space to the Hub."),
        ("demo", "launching:demo", _demo, "Start the web app on this machine."),
    ):
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(function=function)
        add_flags(command)
    return parser


def _generate(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", help="the source (default: standard input)")
    _flag(parser, "lines", action="store_true", help="treat each line as a source, and print a line for each")
    _flag(parser, "json", action="store_true", help="print JSON Lines, with the reasons for review")
    _flag(parser, "keep", action="append", metavar="TERM", help="a term that the text must have; repeat it for more")
    _flag(parser, "alternatives", type=int, metavar="N", help="also give up to N other texts")
    _flag(parser, "plan", action="store_true", help="print how the model would run, and write nothing")
    group = parser.add_argument_group("files")
    _flag(group, "input", help="a CSV, TSV, JSON Lines, Parquet, xlsx or text file, a folder of splits or a Hub id")
    _flag(group, "output", type=Path, help="its rows with the texts added; run again to resume")
    _flag(group, "column", help="the column of sources (default: the only one, or 'source' or 'text')")
    _flag(group, "budget-column", help="a column that holds each row's budget")
    _flag(group, "keep-column", help="a column that holds each row's terms to keep, separated by ; or line breaks")
    _flag(group, "budget-unit", choices=UNITS, help="the unit of that column (default: chars)")
    _flag(group, "overwrite", action="store_true", help="replace the output if it exists")
    _reading_flags(group, split="train")
    _budget_flags(parser, type=_numbers, metavar="N[,N...]")
    _model_flags(parser)


def _recipe(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", help="a YAML file, or the name of a shipped recipe")
    parser.epilog = "Any recipe key can be overridden by a flag of the same name, such as --output_dir OUT."


def _evaluate(parser: ArgumentParser) -> None:
    _flag(
        parser,
        "metrics",
        nargs="+",
        type=_metric,
        metavar="NAME",
        help="such as rouge1, bleu, slack or unfinished_rate",
    )
    _flag(parser, "baseline", metavar="MODEL", help="another model, for a paired significance test")
    _flag(parser, "output", type=Path, help="a JSON file for the scores and texts")
    _flag(parser, "plot", type=Path, help="a picture of length against budget (default: beside --output)")
    _flag(parser, "overwrite", action="store_true", help="replace those files if they exist")
    _data_flags(parser, split="test")
    _budget_flags(parser, type=int, metavar="N", nargs="+")
    _model_flags(parser)


def _tune_mmi(parser: ArgumentParser) -> None:
    _flag(parser, "metric", default="bleu", type=_metric, metavar="NAME", help="default: %(default)s")
    _flag(parser, "output-dir", type=Path, help="where to save (default: the --model folder's settings)")
    _flag(parser, "n-best", type=Path, help="a file that keeps the N-best lists for later runs")
    _data_flags(parser, split="validation")
    _budget_flags(parser, type=int, metavar="N")
    _model_flags(parser)


def _push(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH REPO_ID [--public]\n       %(prog)s --space REPO_ID [--model MODEL] [--public]"
    parser.add_argument("paths", nargs="+", metavar="[PATH] REPO_ID", help="a model or data set, and its Hub id")
    _flag(parser, "space", action="store_true", help="upload the web app as a Space")
    _flag(parser, "model", help="the Space's model: a Hub id, or a folder to upload (default: the shortening model)")
    _flag(parser, "public", action="store_true", help="make a new repository public (default: private)")


def _demo(parser: ArgumentParser) -> None:
    _flag(parser, "model", help="a Hub id or a folder (default: the shipped shortening model)")
    _flag(parser, "reply-model", help="a model of replies, for the MMI tab")
    _flag(parser, "reverse-model", help="a model of p(source | reply), for the MMI tab")
    _flag(parser, "host", default="127.0.0.1", help="default: %(default)s")
    _flag(parser, "port", type=int, default=7860, help="default: %(default)s")
    _flag(parser, "share", action="store_true", help="make a public link")


def _model_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model and search")
    _flag(group, "model", help="a Hub id or a folder (default: the shipped shortening model)")
    _flag(group, "prefix", help="text to put before each source, in place of the model's own")
    _flag(group, "style", choices=STYLES, help="what a model that knows styles writes (default: the preset's)")
    _flag(group, "checks", choices=("all", "none"), help="default: those that suit the model")
    _flag(group, "device", help="such as cpu or cuda:0 (default: a GPU if there is one)")
    _flag(group, "fast", action="store_true", help="use speed-ups that may change the text, but never the guarantee")
    _flag(group, "trust-remote-code", action="store_true", help="run the model's own code")
    _flag(group, "truncate", action="store_true", help="keep the start of a source that is too long for the model")
    _flag(group, "batch-size", type=int, default=32)
    _flag(group, "num-beams", type=int)
    _flag(group, "max-new-tokens", type=int)
    _flag(group, "sample", action="store_true", help="sample; one path unless --num-beams is given")
    _flag(group, "temperature", type=float)
    _flag(group, "top-p", type=float)
    _flag(group, "seed", type=int)
    _flag(group, "strategy", choices=STRATEGIES, help="how a budget is held (default: fit)")
    group = parser.add_argument_group("MMI")
    _flag(group, "mmi", choices=("antilm", "bidi", "none"), help="default: what is saved with the model")
    _flag(group, "reverse-model", help="a model of p(source | reply); implies --mmi bidi")
    _flag(group, "lm", help="a language model for p(reply); implies --mmi antilm")
    _flag(group, "mmi-weight", type=float)
    _flag(group, "length-bonus", type=float)
    _flag(group, "first-tokens", type=int, help="antilm: how many tokens it acts on")
    _flag(group, "max-candidates", type=int, help="bidi: how many candidates it reranks")


def _budget_flags(parser: ArgumentParser, **upper: Any) -> None:
    """Each is stored under the name of its argument to `generate`."""
    group = parser.add_argument_group("budget")
    for unit in UNITS:
        _flag(group, unit, dest=f"length_{unit}", help=f"at most N {unit}", **upper)
        _flag(group, f"min-{unit}", dest=f"min_length_{unit}", type=int, metavar="N", help=f"at least N {unit}")
    _flag(group, "encoding", dest="length_encoding", metavar="NAME", help="count --bytes in this, such as shift_jis")
    _flag(group, "preset", dest="length_preset", choices=PRESETS, help="a named limit")


def _data_flags(parser: ArgumentParser, split: str) -> None:
    group = parser.add_argument_group("data")
    _flag(group, "dataset", required=True, help="a Hub id, a folder or a file")
    _flag(group, "source-column", default="source")
    _flag(group, "target-column", default="target")
    _flag(group, "target-file", help="targets, one a line, for a --dataset that holds one source a line")
    _flag(group, "max-rows", type=int, help="use only the first rows")
    _reading_flags(group, split)


def _reading_flags(group: Any, split: str) -> None:
    _flag(group, "dataset-config", help="the configuration of a Hub data set, or the sheet of a workbook")
    _flag(group, "split", default=split, help="of a folder or a Hub data set (default: %(default)s)")
    _flag(group, "file-encoding", default="utf-8", metavar="NAME", help="of a text file (default: %(default)s)")


def _flag(parser: Any, name: str, **settings: Any) -> None:
    """A flag that can be spelled with hyphens or with underscores, as recipe keys are."""
    parser.add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}"]), **settings)


def _metric(name: str) -> str:
    from ..metrics import metric_named  # It loads numpy.

    try:
        metric_named(name)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return name


def _numbers(text: str) -> int | list[int]:
    try:
        return [int(part) for part in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise ArgumentTypeError(f"give a whole number, or several such as 30,50,75, not {text!r}") from None
