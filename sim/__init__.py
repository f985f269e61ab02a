"""The test benches. They read an emitted folder and do not import twncc."""
