"""What a family of kernels states."""

from perfmodel.kernels.units import Units


class Family(Units):
    """The kernels for one problem on one chip."""
