"""Whose README a repository has. Each one that we upload ends in a checksum, so a later edit shows."""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Literal

import yaml

NAME = "README.md"
_STAMP = re.compile(r"\n<!-- hf_seqctl: (generated|copied) (\w+) -->\s*\Z")
_FRONT_MATTER = re.compile(r"\A\s*---\n(.*?)\n---(?:\n|\Z)", re.DOTALL)
#: The text that the Hub puts in a new Space.
_PLACEHOLDER = re.compile(r"(Check out the configuration reference at \S+)?")


@dataclass(frozen=True)
class Readme:
    text: str
    #: We wrote it, we uploaded the user's file, or the user put it there or edited it.
    origin: Literal["generated", "copied", "user"]

    @classmethod
    def parse(cls, content: str) -> "Readme":
        stamp = _STAMP.search(content)
        if stamp is None:
            return cls(content, "user")
        text = content[: stamp.start()]
        if stamp[2] != _checksum(text):
            return cls(text, "user")
        return cls(text, "generated" if stamp[1] == "generated" else "copied")

    def stamped(self) -> str:
        return f"{self.text}\n<!-- hf_seqctl: {self.origin} {_checksum(self.text)} -->\n"

    def replacing(self, old: "Readme") -> "Readme | None":
        """What to upload over `old`, keeping its licence; None if `old` is the user's and must stay."""
        old_metadata, old_body = old._split()
        if not (old.origin in ("generated", self.origin) or _PLACEHOLDER.fullmatch(old_body.strip())):
            return None
        metadata, body = self._split()
        licence = {key: value for key, value in old_metadata.items() if str(key).startswith("license")}
        if "license" in metadata or not licence:
            return self
        return replace(self, text=f"---\n{yaml.safe_dump(metadata | licence, sort_keys=False)}---\n{body}")

    def _split(self) -> tuple[dict[str, object], str]:
        front = _FRONT_MATTER.match(self.text)
        return (yaml.safe_load(front[1]) or {}, self.text[front.end() :]) if front else ({}, self.text)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
