"""Finished work, a JSON file each, so that a comparison resumes.

A file is named by a hash of all that its content depends on. Other data or settings therefore neither reuse nor
replace it.
"""

import hashlib
import json
import re
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nidsmon.comparison.embedding import Map
from nidsmon.comparison.outcome import Histogram, Outcome
from nidsmon.storage import replacing

Key = dict[str, Any]  # With at least `protocol` and `name`.

_ABSENT_OR_DAMAGED = (FileNotFoundError, ValueError, TypeError, KeyError)


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder, self._version = folder, version("nidsmon")

    def save(self, key: Key, content: Outcome | Map) -> None:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(json.dumps({"key": key, "content": asdict(content)}).encode())

    def outcome(self, key: Key) -> Outcome | None:
        try:
            content = self._content(key)
            return Outcome(**content | {"histogram": Histogram(**content["histogram"])})
        except _ABSENT_OR_DAMAGED:
            return None

    def map(self, key: Key) -> Map | None:
        try:
            return Map(**self._content(key))
        except _ABSENT_OR_DAMAGED:
            return None

    def _content(self, key: Key) -> Any:
        return json.loads(self._path(key).read_bytes())["content"]

    def _path(self, key: Key) -> Path:
        digest = hashlib.sha256(json.dumps([self._version, key], sort_keys=True).encode()).hexdigest()
        return self._folder / key["protocol"] / f"{re.sub('[^a-z0-9]', '-', key['name'])}-{digest[:16]}.json"
