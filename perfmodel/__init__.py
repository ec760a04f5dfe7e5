"""Performance model and functional simulator for Ascend950 matmul kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported when first used, so that the command line starts without numba.
_HOMES = {
    "analysis.calibrate": ("calibrate",),
    "analysis.compare": ("compare",),
    "analysis.explain": ("explain",),
    "analysis.export": ("export",),
    "analysis.ir": ("simulate_ir",),
    "analysis.trace": ("write_trace",),
    "analysis.validate": ("validate",),
    "cases.runner": ("CaseFile",),
    "errors": ("InputError", "HazardError"),
    "hardware.loader": ("load_hardware",),
    "hardware.spec": ("Hardware",),
    "problem.matmul": ("Matmul",),
    "problem.mx": ("quantize_mx",),
    "problem.tiling": ("Tiling",),
    "program.kernel": ("Kernel",),
    "program.ring": ("Ring",),
    "run.kernels": ("check_kernel", "execute_kernel", "simulate_kernel"),
    "run.report": ("Report",),
    "run.simulate": ("simulate",),
    "run.values": ("execute",),
    "sweeps.sweep": ("model_rows", "sweep"),
    "tuner.tune": ("tune",),
    "views.roofline": ("plot_roofline",),
    "views.sweep_plots": ("plot_heat_map", "plot_utilization"),
    "views.timeline": ("plot_timeline",),
    "views.validation_plot": ("plot_validation",),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"perfmodel.{module}"), name)
            return value
    raise AttributeError(f"module 'perfmodel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
