"""The instruction set, the builder that writes programs, and the listing that prints them."""
