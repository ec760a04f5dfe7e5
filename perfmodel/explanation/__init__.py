"""Where a kernel's time goes: its critical path, what-ifs and traces."""
