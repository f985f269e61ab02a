"""One call per command. The names that `twncc` exports are public; the rest is not."""
