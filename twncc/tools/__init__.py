"""Simulators, Yosys and nextpnr, run on an emitted folder."""
