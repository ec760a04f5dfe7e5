"""The libraries that build tilings: what each can run, and how it is written down."""
