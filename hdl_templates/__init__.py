"""Jinja templates for the files around the Verilog."""
