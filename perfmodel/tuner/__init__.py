"""The autotuner: the space of tilings, a bound that prunes it, and the search."""
