"""Networks as frozen values, and their files."""
