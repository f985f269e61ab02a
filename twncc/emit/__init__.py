"""The emitted folder: Verilog, manifest, project files and the C model."""
