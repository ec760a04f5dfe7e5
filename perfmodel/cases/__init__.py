"""The vendor's case files: their columns, their data, their pass rules, and running them."""
