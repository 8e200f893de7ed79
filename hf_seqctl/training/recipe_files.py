"""Recipe files: finding one by name, `extends`, the small setting, and flags that override keys."""

import difflib
from collections.abc import Collection, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

_HUB_DATA_KEYS = ("dataset_config", "source_column", "target_column")


def find_recipe(name: str | Path) -> Path:
    """A file, or a shipped recipe such as "gui2019/aru_variance"."""
    if Path(name).is_file():
        return Path(name)
    shipped = Path(str(files("hf_seqctl.recipes")))
    known = {path.relative_to(shipped).with_suffix("").as_posix(): path for path in sorted(shipped.glob("*/*.yaml"))}
    key = Path(name).as_posix().removeprefix("recipes/").removesuffix(".yaml")
    if key not in known:
        raise FileNotFoundError(f"{name} is neither a file nor a shipped recipe. Those are: {', '.join(known)}.")
    return known[key]


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` laid on `base`, and likewise in the blocks that both have."""
    both = {key for key in base.keys() & over.keys() if isinstance(base[key], dict) and isinstance(over[key], dict)}
    return {**base, **over, **{key: merged(base[key], over[key]) for key in both}}


def _read(path: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in extended_by:
        raise ValueError(f"{path} extends itself.")
    try:
        keys = yaml.safe_load(path.read_text(encoding="utf-8-sig"))
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(keys, dict):
        raise ValueError(f"{path} must hold 'key: value' lines.")
    if (parent := keys.pop("extends", None)) is None:
        return keys
    beside = path.parent / str(parent)
    return merged(_read(find_recipe(beside if beside.is_file() else parent), (*extended_by, path.resolve())), keys)


def read_recipe(name: str | Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """The file's keys, with its `small_setting` if `small` is set, which is taken out of `overrides`.

    Another `dataset` also drops the file's column names, which described the old one.
    """
    keys = _read(find_recipe(name))
    small, setting = overrides.pop("small", keys.pop("small", False)), keys.pop("small_setting", None)
    if typed("small", small, str(bool)):
        if setting is None:
            raise ValueError(f"{name} has no small_setting.")
        keys = merged(keys, setting)
    if overrides.get("dataset", keys.get("dataset")) != keys.get("dataset"):
        keys = {key: value for key, value in keys.items() if key not in _HUB_DATA_KEYS}
    return keys


def check_keys(keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            raise ValueError(f"Unknown recipe key {key!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def typed(key: str, value: Any, annotation: str) -> Any:
    """Convert a flag's text, or a number such as 1e-3 that YAML reads as text, to the key's type."""
    if annotation == "str | None" and value == "null":
        return None
    if "Strategy" in annotation and value in ("no", False):  # YAML reads it as false.
        return "no"
    if isinstance(value, str) and annotation not in ("<class 'str'>", "str | None"):
        try:
            value = yaml.safe_load(value)
            value = float(value) if isinstance(value, str) and "float" in annotation else value
        except (ValueError, yaml.YAMLError) as error:
            raise ValueError(f"The recipe key {key!r} cannot be {value!r}.") from error
    if annotation == "list[str]" and isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    expected = {"<class 'int'>": (int,), "<class 'float'>": (int, float), "<class 'bool'>": (bool,)}.get(annotation)
    if expected and type(value) not in expected:
        raise ValueError(f"The recipe key {key!r} must be of type {expected[-1].__name__}, not {value!r}.")
    return value
