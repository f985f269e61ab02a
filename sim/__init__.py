"""A cocotb bench for a design written by twncc. It needs only the manifest and the vectors."""
