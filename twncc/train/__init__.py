"""Ternary Keras layers, training, and export to a network."""

import os

# TensorFlow reads these once, as it loads. oneDNN makes convolutions on a CPU three times faster.
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# Parallel jobs share the GPU's memory, and the cores as joblib and Dask divide them.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
if "OMP_NUM_THREADS" in os.environ:
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", os.environ["OMP_NUM_THREADS"])
