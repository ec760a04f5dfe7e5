"""A case's `.bin` files: raw little-endian arrays, laid out as the vendor's programs read them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.cases.rows import Case
from perfmodel.errors import InputError
from perfmodel.files import whole_file
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK, DType
from perfmodel.problem.layouts import to_nz
from perfmodel.problem.matmul import Matmul, group_numbers
from perfmodel.problem.rounding import from_codes, host_type, to_codes
from perfmodel.program.storage import fractal_columns
from perfmodel.run.arrays import Expected, expected_arrays
from perfmodel.run.reference import Arrays

_NAMES = {"a": "input_a", "b": "input_b", "bias": "bias", "operand": "input_x3"}
_NAMES |= {
    "a_scale": "scale_a",
    "b_scale": "scale_b",
    "token_scale": "scale_a",
    "descale": "scale_b",
}
CARD_OUTPUTS = ("npu_out.bin", "npu_out_scale.bin")
OUR_OUTPUTS = ("sim_out.bin", "sim_out_scale.bin")


class Binary(NamedTuple):
    """One file. `arrange` turns the logical array, or any of its shape, into the file's order."""

    file: str
    array: str
    shape: tuple[int, ...]
    dtype: DType
    arrange: Callable[[np.ndarray], np.ndarray]

    def encode(self, values: np.ndarray) -> bytes:
        if self.dtype.name == "descale64":  # bit 46 marks the scale as signed
            return (self.arrange(values).view(np.uint32).astype("<u8") | 1 << 46).tobytes()
        stored = self.arrange(to_codes(values, self.dtype) if self.dtype.bits <= 8 else values)
        if self.dtype.bits == 4:  # the even neighbour takes the low nibble
            stored = _pad_axis(stored, -1, 2)
            stored = stored[..., ::2] | stored[..., 1::2] << 4
        return stored.tobytes()

    def decode(self, path: Path, into: np.ndarray) -> None:
        places = self.arrange(np.arange(1, prod(self.shape) + 1).reshape(self.shape))
        places = (_pad_axis(places, -1, 2) if self.dtype.bits == 4 else places).ravel()
        size = len(places) * self.dtype.bits // 8
        if not path.is_file() or path.stat().st_size != size:
            found = f"has {path.stat().st_size} bytes" if path.is_file() else "is missing"
            raise InputError(f"{path} {found}; the case needs {size} bytes")
        data = np.fromfile(path, np.uint8)
        if self.dtype.bits == 4:
            data = np.stack((data & 15, data >> 4), axis=-1).ravel()
        if self.dtype.name == "descale64":
            data = data.view("<u8").astype(np.uint32)
        values = from_codes(data, self.dtype) if self.dtype.bits <= 8 else data.view(into.dtype)
        into.ravel()[places[places > 0] - 1] = values[places > 0]


def _pad_axis(array: np.ndarray, axis: int, unit: int) -> np.ndarray:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, round_up(array.shape[axis], unit) - array.shape[axis])
    return np.pad(array, widths)


def _arrangement(
    name: str, want: Expected, case: Case, problem: Matmul, hw: Hardware
) -> Callable[[np.ndarray], np.ndarray]:
    def arrange(array: np.ndarray) -> np.ndarray:
        if want.dtype.name == "e8m0":  # in pairs along K, which stay together even when K is outer
            by_line = _pad_axis(array if name == "a_scale" else array.swapaxes(1, 2), 2, 2)
            pairs = by_line.reshape(*by_line.shape[:2], -1, 2)
            return pairs.swapaxes(1, 2) if want.transposed == (name == "a_scale") else pairs
        stored = array.swapaxes(1, 2) if want.transposed else array
        if name == "b" and problem.b_format == "NZ" and not case.operator.plain_files:
            return to_nz(stored, hw.cube.fractal_rows, fractal_columns(want.dtype, hw))
        return stored

    return arrange


def _inputs(case: Case, problem: Matmul, hw: Hardware) -> Iterator[Binary]:
    ends = np.cumsum(problem.group_sizes).tolist()
    by_group: list[tuple[slice, ...]] = [np.s_[:, start:end] for start, end in pairwise([0, *ends])]
    for name, want in expected_arrays(problem).items():
        arrange, dtype = _arrangement(name, want, case, problem, hw), want.dtype
        if name == "descale" and problem.groups and "64" in case.storage.get("scale_type", ""):
            dtype = DTYPES["descale64"]
        parts: list[tuple[slice, ...]] = []
        if name == "a" and not case.storage.get("single_a", True):
            parts = by_group
        elif name in ("b", "b_scale", "bias") and not case.storage.get("single_b", True):
            parts = [np.s_[weight : weight + 1, :] for weight in range(problem.weights)]
            if problem.split_on == "k":
                parts = by_group
        for suffix, part in [(f"_{i}", part) for i, part in enumerate(parts)] or [
            ("", np.s_[:, :])
        ]:
            yield Binary(
                f"{_NAMES[name]}{suffix}.bin", name, want.shape, dtype, _of_part(arrange, part)
            )


def _of_part(
    arrange: Callable[[np.ndarray], np.ndarray], part: tuple[slice, ...]
) -> Callable[[np.ndarray], np.ndarray]:
    return lambda array: arrange(array[part])


def _outputs(problem: Matmul, files: tuple[str, ...]) -> list[Binary]:
    planes, m, n = problem.planes[2], problem.m, problem.c_columns
    outputs = [Binary(files[0], "c", (planes, m, n), problem.c_type, lambda c: c)]
    if problem.c_type.is_mx:
        shape = (planes, m, ceil_div(n, MX_BLOCK))
        outputs.append(
            Binary(files[1], "c_scale", shape, DTYPES["e8m0"], lambda s: _pad_axis(s, 2, 2))
        )
    return outputs


def case_folder(root: Path, case: Case) -> Path:
    if Path(case.name).name != case.name or case.name == ".." or "\\" in case.name:
        raise InputError(f"casename = {case.name!r}: must be usable as a folder's name")
    return root / case.name


def save(
    folder: Path,
    case: Case,
    problem: Matmul,
    hw: Hardware,
    arrays: Arrays,
    golden: Arrays,
    ours: Arrays,
) -> None:
    files = {
        folder / "input" / b.file: b.encode(arrays[b.array]) for b in _inputs(case, problem, hw)
    }
    if case.storage.get("two_scales"):  # their product is the descale
        files[folder / "input" / "scale_a.bin"] = np.ones(problem.weights, np.float32).tobytes()
    if problem.groups:
        files[folder / "input" / "group_list.bin"] = np.array(
            group_numbers(problem.groups), "<i8"
        ).tobytes()
    if (folder / "output" / CARD_OUTPUTS[0]).exists():
        for path, data in files.items():
            if path.exists() and path.read_bytes() != data:
                raise InputError(f"{path} is the input of a card's run; save to another folder")
    names = ("cpu_output.bin" if case.operator.plain_files else "golden_c.bin",)
    for outputs, results in (
        (
            _outputs(
                problem, ("golden_y.bin", "golden_y_scale.bin") if problem.c_type.is_mx else names
            ),
            golden,
        ),
        (_outputs(problem, OUR_OUTPUTS), ours),
    ):
        files |= {folder / "output" / b.file: b.encode(results[b.array]) for b in outputs}
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as draft:
            draft.write_bytes(data)


def _load(folder: Path, binaries: list[Binary]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for binary in binaries:
        if binary.array not in arrays:
            arrays[binary.array] = np.zeros(binary.shape, host_type(binary.dtype))
        binary.decode(folder / binary.file, arrays[binary.array])
    return arrays


def load_inputs(folder: Path, case: Case, problem: Matmul, hw: Hardware) -> dict[str, np.ndarray]:
    binaries = list(_inputs(case, problem, hw))
    if case.storage.get("two_scales"):
        binaries.append(
            Binary("scale_a.bin", "other", (problem.weights, 1, 1), DTYPES["fp32"], lambda s: s)
        )
    arrays = _load(folder / "input", binaries)
    if "other" in arrays:
        arrays["descale"] *= arrays.pop("other")
    return arrays


def load_card_output(folder: Path, problem: Matmul) -> dict[str, np.ndarray]:
    return _load(folder / "output", _outputs(problem, CARD_OUTPUTS))
