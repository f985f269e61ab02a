"""Frames and labels, from named sets and users' files."""
