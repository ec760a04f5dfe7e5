"""The calls that users make: simulate, execute and verify, and the report that they return."""
