"""The matmul time of a model's forward pass, for each chip, token count and grid point."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from perfmodel.errors import InputError
from perfmodel.files import PathLike, protecting_inputs
from perfmodel.formats.tables import write_table
from perfmodel.machine.spec import Hardware
from perfmodel.run.results import Record, Viewable, plain
from perfmodel.sweeps.models import ModelRows, Pass, rows_over, take_axes
from perfmodel.sweeps.rows import is_spec_key
from perfmodel.sweeps.sweep import Sweep, SweepResult, tuning_options

GIB = 1 << 30
_ALWAYS_SHOWN = ("soc", "tokens", "tp", "ep", "dp")
_RESULTS = ("time_ms", "time_low_ms", "time_high_ms", "weights_gib", "memory_gib", "fits", "error")


class PassTable(Viewable, list[Record]):
    """A dict for each pass: its `settings`, its results, and `shares` of its time by layer."""

    view = "passes.passes_view"

    def __init__(self, settings: list[str], passes: Iterable[Record] = ()) -> None:
        super().__init__(passes)
        self.settings = settings
        self.rows = SweepResult()  # each matmul's result, where they were kept

    @property
    def layers(self) -> list[str]:
        return list({name: None for each in self for name in each.shares})

    def flat(self) -> list[dict[str, Any]]:
        """With a column for each layer's share."""
        return [
            {name: each[name] for name in (*self.settings, *_RESULTS)}
            | {f"{name}_share": each.shares.get(name) for name in self.layers}
            for each in self
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"passes": plain(list(self))}

    def to_pandas(self) -> Any:
        return SweepResult(map(Record, self.flat())).to_pandas()

    def write(self, path: PathLike) -> None:
        rows = self.flat()
        write_table(path, list(rows[0]), rows)

    def label(self, each: Record, names: Iterable[str] | None = None) -> str:
        """The settings that tell a pass from the others."""
        return ", ".join(f"{name} = {each[name]}" for name in names or self.varied)

    @property
    def varied(self) -> list[str]:
        varied = [name for name in self.settings if len({str(each[name]) for each in self}) > 1]
        return varied or ["tokens"]


class PassTally:
    """Sums a sweep's results as they come: each of the model's rows at each point of the grid."""

    def __init__(self, rows: ModelRows, sweep: Sweep) -> None:
        self.rows, self.sweep = rows, sweep
        grid = sweep.rows.grid
        self.points = [dict(zip(grid, point, strict=True)) for point in product(*grid.values())]
        self._times: dict[tuple[int, int], dict[str, float]] = {}
        self._ranges: dict[tuple[int, int], tuple[float, float]] = {}
        self._errors: dict[tuple[int, int], str] = {}
        self._noted: dict[str, dict[str, None]] = {}  # the layers that each note is about
        self._places = self._each_place()

    def _each_place(self) -> Iterator[tuple[int, int]]:
        for number, each in enumerate(self.rows.passes):
            for _ in each.rows:
                yield from ((number, point) for point in range(len(self.points)))

    def add(self, row: Record) -> None:
        place = next(self._places)
        if row.error:
            self._errors.setdefault(place, f"{row.layer}: {row.error}")
        else:
            times = self._times.setdefault(place, {})
            layer = row.layer.partition(".")[0]  # the parts of a fused layer count as it
            times[layer] = times.get(layer, 0.0) + row["count"] * row.time_us
            # A card's errors on a pass's kernels go together, so the ends add up.
            low, high = self._ranges.get(place, (0.0, 0.0))
            self._ranges[place] = (
                low + row["count"] * row.time_low_us,
                high + row["count"] * row.time_high_us,
            )
            if row.notes:
                self._noted.setdefault(row.notes, {})[layer] = None

    def table(self) -> PassTable:
        """It also logs which passes' weights do not fit, and the rows' notes."""
        settings = list(dict.fromkeys((*_ALWAYS_SHOWN, *self.rows.varied, *self.points[0])))
        table = PassTable(settings)
        for index, point in enumerate(self.points):
            chip = self._chip(point)
            for number, each in enumerate(self.rows.passes):
                stated = each.settings | point | {"soc": chip.name if chip else point.get("soc")}
                found = Record({name: stated[name] for name in settings})
                table.append(Record(found | self._results(each, (number, index), chip)))
        _say_what_does_not_fit(table)
        for note, layers in self._noted.items():
            logging.getLogger("perfmodel").warning(f"{', '.join(layers)}: {note}")
        return table

    def _chip(self, point: Mapping[str, Any]) -> Hardware | None:
        changes = tuple((key, value) for key, value in point.items() if is_spec_key(key))
        try:
            return self.sweep.chip(point.get("soc"), changes)
        except InputError:
            return None  # each of its rows has said so

    def _results(self, each: Pass, place: tuple[int, int], chip: Hardware | None) -> dict[str, Any]:
        """A pass that lacks a row has no time, since the others' sum would pass for one."""
        error = self._errors.get(place, "")
        times = {} if error else self._times[place]
        total, capacity = sum(times.values()), chip.hbm.capacity if chip else None
        return {
            "time_ms": None if error else total / 1e3,
            "time_low_ms": None if error else self._ranges[place][0] / 1e3,
            "time_high_ms": None if error else self._ranges[place][1] / 1e3,
            "weights_gib": each.weight_bytes / GIB,
            "memory_gib": capacity / GIB if capacity else None,
            "fits": each.weight_bytes <= capacity if capacity else None,
            "error": error,
            "shares": {layer: time / total for layer, time in times.items()},
        }


def _say_what_does_not_fit(table: PassTable) -> None:
    notes = {
        f"the weights do not fit the memory of {each.soc} with {table.label(each, ('tp', 'ep'))}: "
        f"{each.weights_gib:.1f} GiB on a device that has {each.memory_gib:.4g} GiB": None
        for each in table
        if each.fits is False
    }
    for note in notes:
        logging.getLogger("perfmodel").warning(note)


@protecting_inputs()
def sweep_model(
    config: PathLike,
    hw: Hardware | str | None = None,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    model_type: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    **fields: Any,
) -> PassTable:
    """The matmul time of a model's pass at each point of `grid`, with each layer's share.

    `grid` and `fields` take `tokens`, `tp`, `ep`, `dp`, `routing`, `quant_dtype` and `collectives`.
    Other keywords are those of `sweep`, whose result is kept as `rows`.
    """
    tuning = tuning_options(*(fields.pop(name, None) for name in ("tune", "target", "objective")))
    out, values = fields.pop("out", None), fields.pop("values", None)
    grid = dict(grid or {})
    rows = rows_over(config, model_type, take_axes(grid, fields))
    sweep = Sweep(rows, grid, hw, values, tuning, out, **fields)
    tally, results = PassTally(rows, sweep), SweepResult((), sweep.inputs)

    def add(row: Record) -> None:
        tally.add(row)
        results.append(row)

    sweep.run(add, jobs, cluster)
    table = tally.table()
    table.rows = results
    return table
