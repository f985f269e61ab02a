"""Ternary Keras layers, training, and export to a network."""

import os

# TensorFlow reads these once, as it loads. oneDNN makes convolutions on a CPU three times faster.
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
