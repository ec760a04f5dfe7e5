"""Results laid out as tables, for a terminal or a notebook."""
