"""Amaranth components that build what the schedule says."""
