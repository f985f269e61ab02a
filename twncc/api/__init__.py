"""The work behind the commands. The names that `twncc` exports are public; the rest is not."""
