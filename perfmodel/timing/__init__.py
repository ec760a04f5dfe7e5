"""When a program's instructions run: costs from the spec, the pipes, and the shared memory."""
