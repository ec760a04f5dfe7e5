"""Dispatch tables: a few tilings that serve a whole range of one extent."""
