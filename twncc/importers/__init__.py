"""Other tools' models, turned into networks."""
