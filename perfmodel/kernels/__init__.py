"""The bundled kernels: a file for each family, put together from `parts`."""
