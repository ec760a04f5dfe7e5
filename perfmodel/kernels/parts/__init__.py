"""What kernels are made of: the dealing of tiles, feeds, the main loop and sinks."""
