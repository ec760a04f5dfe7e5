"""Whether a program is safe. Happens-before comes from pipes' order and flags, never from time."""
