"""A case's `.bin` files: named and laid out as the vendor's programs read them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from perfmodel.cases.binary import Binary, pad_axis
from perfmodel.cases.case import Case, Files
from perfmodel.errors import InputError
from perfmodel.files import whole_file
from perfmodel.kernels.catalogue import family_type
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DTYPES
from perfmodel.problem.layouts import to_nz
from perfmodel.problem.matmul import Matmul, group_numbers
from perfmodel.problem.rounding import host_type
from perfmodel.program.storage import fractal_columns
from perfmodel.run.arrays import Expected, expected_arrays
from perfmodel.run.reference import Arrays

_NAMES = {
    "a": "input_a",
    "b": "input_b",
    "c": "input_c",
    "operand": "input_x3",
    **dict.fromkeys(("a_scale", "token_scale", "a_factor"), "scale_a"),
    **dict.fromkeys(("b_scale", "descale"), "scale_b"),
}
_CARD, _OURS = "npu_out", "sim_out"
PLAIN_FILES = Files(golden="cpu_output", packs_b=False)


def _arrangement(
    name: str, want: Expected, case: Case, problem: Matmul, hw: Hardware
) -> Callable[[np.ndarray], np.ndarray]:
    def by_plane(array: np.ndarray) -> np.ndarray:
        if want.dtype.name == "e8m0":  # in pairs along K, which stay together even when K is outer
            by_line = pad_axis(array if name == "a_scale" else array.swapaxes(1, 2), 2, 2)
            pairs = by_line.reshape(*by_line.shape[:2], -1, 2)
            return pairs.swapaxes(1, 2) if want.transposed == (name == "a_scale") else pairs
        stored = array.swapaxes(1, 2) if want.transposed else array
        if name == "b" and problem.b_format == "NZ" and case.operator.files.packs_b:
            return to_nz(stored, hw.cube.fractal_rows, fractal_columns(want.dtype, hw))
        return stored

    return lambda array: by_plane(array).swapaxes(0, int(want.interleaved))


def _file_of(array: str, case: Case) -> str:
    return case.operator.files.names.get(array) or _NAMES.get(array, array)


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
        numbered = [(f"_{index}", part) for index, part in enumerate(parts)]
        for suffix, part in numbered or [("", np.s_[:, :])]:
            file = f"{_file_of(name, case)}{suffix}.bin"
            usual = Binary(file, name, want.shape, dtype, _of_part(arrange, part))
            yield case.operator.files.changed(usual, case, problem)
    if case.storage.get("two_scales"):  # the descale is the product of A's factor and B's
        file, shape = f"{_file_of('a_factor', case)}.bin", (problem.weights, 1, 1)
        yield Binary(file, "a_factor", shape, DTYPES["fp32"], lambda factors: factors)


def _of_part(
    arrange: Callable[[np.ndarray], np.ndarray], part: tuple[slice, ...]
) -> Callable[[np.ndarray], np.ndarray]:
    return lambda array: arrange(array[part])


def _outputs(case: Case, problem: Matmul, stem: str, launch: int) -> list[Binary]:
    """C, and its scales if it is MX. Several launches are numbered from 1."""
    stem += f"_{launch + 1}" if case.operator.launches > 1 else ""

    def binary(name: str, tensor: Expected) -> Binary:
        unit = 2 if name == "c_scale" else 1  # scales come in pairs
        file = f"{stem}{name.removeprefix('c')}.bin"

        def arrange(array: np.ndarray) -> np.ndarray:
            return pad_axis(array, 2, unit).transpose(tensor.axes)

        return Binary(file, name, tensor.shape, tensor.dtype, arrange)

    return [binary(*output) for output in family_type(problem).outputs(problem).items()]


def zeroed_c(problem: Matmul) -> dict[str, bytes]:
    """Some programs fill C from a file before they launch."""
    elements = problem.planes[2] * problem.m * problem.c_columns
    return {"initial_c.bin": bytes(elements * problem.c_type.bits // 8)}


def case_folder(root: Path, case: Case) -> Path:
    if Path(case.name).name != case.name or case.name == ".." or "\\" in case.name:
        raise InputError(f"casename = {case.name!r}: must be usable as a folder's name")
    return root / case.name


def _input_files(case: Case, problem: Matmul, hw: Hardware, arrays: Arrays) -> dict[str, bytes]:
    arrays = {"a_factor": np.ones(problem.weights, np.float32), **arrays}
    files = {b.file: b.encode(arrays[b.array]) for b in _inputs(case, problem, hw)}
    if problem.groups:
        files["group_list.bin"] = np.array(group_numbers(problem.groups), "<i8").tobytes()
    return files | case.operator.files.others(problem)


def save(
    folder: Path,
    case: Case,
    problem: Matmul,
    hw: Hardware,
    arrays: Arrays,
    golden: list[Arrays],
    ours: list[Arrays],
) -> None:
    """The inputs, and the reference and our result after each launch."""
    inputs, outputs = folder / case.operator.files.input_folder, folder / "output"
    files = {inputs / name: data for name, data in _input_files(case, problem, hw, arrays).items()}
    if (outputs / _outputs(case, problem, _CARD, 0)[0].file).exists():
        for path, data in files.items():
            if path.exists() and path.read_bytes() != data:
                raise InputError(f"{path} is the input of a card's run; save to another folder")
    reference = "golden_y" if problem.c_type.is_mx else case.operator.files.golden
    for stem, launches in ((reference, golden), (_OURS, ours)):
        for launch, results in enumerate(launches):
            for binary in _outputs(case, problem, stem, launch):
                files[outputs / binary.file] = binary.encode(results[binary.array])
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
    arrays = _load(folder / case.operator.files.input_folder, list(_inputs(case, problem, hw)))
    if "a_factor" in arrays:
        arrays["descale"] *= arrays.pop("a_factor")
    expected = expected_arrays(problem)
    return {name: np.broadcast_to(array, expected[name].shape) for name, array in arrays.items()}


def load_card_outputs(folder: Path, case: Case, problem: Matmul) -> list[Arrays]:
    launches = range(case.operator.launches)
    return [_load(folder / "output", _outputs(case, problem, _CARD, at)) for at in launches]
