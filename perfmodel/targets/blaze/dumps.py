"""Finding TilingData in a text: named values in any layout, or the words that the library logs."""

from __future__ import annotations

import csv
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from perfmodel.errors import InputError
from perfmodel.formats.tables import fold
from perfmodel.problem.tiling import Tiling
from perfmodel.targets.blaze.structs import Values

# The members that say how a kernel runs, or for which problem, each with its other names.
_NAMES = {
    "key": "tilingKey",
    "blockDim": "numBlocks blockNum",
    "usedCoreNum": "coreNum usedCore",
    "m": "mSize",
    "n": "nSize",
    "k": "Ka kSize",
    "kL1": "tileShapeKL1",
    "batch": "b batchDimAll cBatchDimAll batchC",
    "batchA": "aBatchDimAll",
    "batchB": "bBatchDimAll",
    "x1QuantMode": "aQuantMode",
    "x2QuantMode": "bQuantMode",
    "baseM": "baseBlock",
    "isBias": "hasBias",
    "mmadParam": "isHf32",
    "l1BufferNum": "nBufferNum nBuffer l1BufferStage",
    "scaleKL1": "scaleKAL1 tileShapeScaleKL1",
    "skSingleCoreK": "",
    "mTailCnt": "mTailTile",
    "nTailCnt": "nTailTile",
} | dict.fromkeys(
    (
        *("baseN", "baseK", "mL1", "nL1", "kAL1", "kBL1", "singleCoreK"),
        *("stepM", "stepN", "stepKa", "stepKb", "depthB1", "l0cDB", "dbL0C", "ubDB"),
        *("mBaseTailSplitCnt", "nBaseTailSplitCnt", "iterBatchL1", "iterBatchL0", "mxTypePara"),
        *("l2CacheDisable", "weightMustHitL2", "weightNoL2Cache", "groupNum", "groupType"),
        *("cubeNumBlocksM", "cubeNumBlocksN", "weightL2Cacheable", "AL1Pingpong", "BL1Pingpong"),
        *("mainBlockL1Size", "firstTailBlockL1Size", "secondTailBlockL1Size"),
        *("mainBlockCount", "firstTailBlockCount", "secondTailBlockCount"),
        *("mainBlockSize", "firstTailBlockSize", "secondTailBlockSize"),
        *("groupSize", "isPertoken", "alpha", "beta"),
    ),
    "",
)
MEMBERS = {
    fold(spelling): name
    for name, others in _NAMES.items()
    for spelling in (*others.split(), name)
    if spelling != "key"
}
_OWN_FIELDS = {fold(name) for name in Tiling.model_fields}
_PROBLEM = {"m", "n", "k", "batcha", "batchb", "groupsize"}  # members that are fields too
_WORDS = {"false": 0, "true": 1, "l2cachedefault": 0}
_WORDS |= {"al2cachedisable": 1, "bl2cachedisable": 2, "alll2cachedisable": 3}
_FEWEST_WORDS = 14  # that are taken for a struct without a key

_TITLE = re.compile(r"\b(tiling[ _]?key|block[ _]?dim)\b[\"' \t:=]*(0x[\da-f]+|\d+)", re.IGNORECASE)
_PAIR = re.compile(
    r"(?<![\w-])(?:set_)?([A-Za-z]\w*)[\"']?(?=[ \t]*([=:(\[,;|\t ])[ \t]*[\"']?([\w.:+-]+))"
)
_LOGGED = re.compile(r"tilingkey:\s*(\d+),\s*tiling data size:\s*(\d+),\s*content:", re.IGNORECASE)
_LOGGED_WORDS = re.compile(r"(?:^|(?<=[\s\]:]))(?:-?\d{1,10},)+(?:-?\d{1,10})?(?=\s*$)")


class Dump(NamedTuple):
    values: Values  # under the names in `MEMBERS`
    data: bytes = b""  # the struct itself, where the text has it as words


def number(name: str, value: Any) -> int:
    """As C++, JSON, a log or a spreadsheet writes one."""
    text = str(value).strip().rstrip(".")
    if (word := fold(text.rpartition("::")[2])) in _WORDS:
        return _WORDS[word]
    if match := re.fullmatch(
        r"(0x[\da-f]{1,16})[ul]*|(-?\d{1,20})(?:[ul]*|[.,](?!000$)0+)", text.lower()
    ):
        return int(match[1], 16) if match[1] else int(match[2])
    if re.fullmatch(r"\d(\.\d+)?e\+?\d{1,2}", text.lower()) and float(text).is_integer():
        return int(float(text))
    raise InputError(f"{name} = {value}: must be a whole number")


def _factor(name: str, value: Any) -> Any:
    """syrk's, which are the only members that are not whole numbers."""
    try:
        return float(str(value).strip().lower().removesuffix("f").replace(",", "."))
    except ValueError:
        raise InputError(f"{name} = {value}: must be a number") from None


def dumps_in(text: str) -> list[Dump]:
    """A log may hold many. There are none in a text of another form."""
    if logged := list(_logged(text)):
        return logged
    title = collect((name, value) for name, value in _TITLE.findall(text))
    body = re.sub(r"/\*.*?\*/|(?://|(?<!\S)#)[^\r\n]*", "", _TITLE.sub("", text), flags=re.DOTALL)
    words = re.findall(r"[^\s,;\"'\[\]{}]+", body)
    fewest = 1 if "key" in title else _FEWEST_WORDS
    if len(words) >= fewest and all(re.fullmatch(r"-?\d{1,10}", word) for word in words):
        return [Dump(title, _packed(words))]
    pairs = list(_columns(body)) or list(_pairs(body))
    names = {fold(name) for name, _ in pairs}
    # A list of this tool's own fields also has base_m, and is not TilingData.
    vendors = any(name.lower() == "basem" for name, _ in pairs) or names - _OWN_FIELDS - _PROBLEM
    if names.isdisjoint(("basem", "baseblock")) or not vendors or names - MEMBERS.keys():
        return []
    return [Dump(collect(pairs) | title)]


def collect(pairs: Any) -> Values:
    values: Values = {}
    for spelling, text in pairs:
        name = MEMBERS[fold(spelling)]
        value = (_factor if name in ("alpha", "beta") else number)(spelling, text)
        if values.setdefault(name, value) != value:
            raise InputError(
                f"gives {spelling} as {values[name]} and as {value}; keep one kernel's TilingData"
            )
    return values


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    for name, separator, value in _PAIR.findall(text):
        known = fold(name) in MEMBERS or fold(name) in _OWN_FIELDS
        # A word after a short name, or after a space, is prose and not a mistyped value.
        assigned = separator in "=:" and len(name) > 2
        if known and (assigned or value[0].isdigit() or fold(value) in _WORDS):
            yield name, value


def _columns(text: str) -> Iterator[tuple[str, str]]:
    """A line of names above a line of values."""
    lines = [line for line in text.splitlines() if re.search(r"\w", line)]
    for index, line in enumerate(lines):
        if re.search(r"\b\d", line) or not _has_a_tile(fold(line)):
            continue
        delimiter = next((mark for mark in "\t;,|" if mark in line), None)
        table = lines[index:]
        try:
            names, *below = (
                csv.reader(table, delimiter=delimiter) if delimiter else map(str.split, table)
            )
        except csv.Error:
            return
        for row in (row for row in below if len(row) == len(names)):
            cells = zip(map(str.strip, names), map(str.strip, row), strict=True)
            yield from ((name, cell) for name, cell in cells if cell and fold(name) in MEMBERS)
        return


def _has_a_tile(names: str) -> bool:
    return ("basem" in names and "basen" in names) or "baseblock" in names


def _packed(words: list[str]) -> bytes:
    return struct.pack(f"<{len(words)}I", *(int(word) & 0xFFFFFFFF for word in words))


def _logged(text: str) -> Iterator[Dump]:
    """The library breaks a long dump over several lines, each behind the log's own prefix."""
    _, *parts = _LOGGED.split(text)
    for key, size, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        count, words = int(size) // 4, list[str]()
        for line in rest.splitlines():
            if len(words) < count and (match := _LOGGED_WORDS.search(line)):
                words += match[0].strip(",").split(",")
        if len(words) < count:
            raise InputError(f"its dump of {size} bytes is cut short, at {4 * len(words)}")
        yield Dump({"key": int(key)}, _packed(words[:count]))
