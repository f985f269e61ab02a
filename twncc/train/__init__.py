"""Ternary Keras layers, training, and export to a network."""
