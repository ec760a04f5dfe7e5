"""The spec's schema and loader. The numbers live in `configs/`."""
