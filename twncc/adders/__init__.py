"""A ternary matrix in, a verified pipelined adder graph out."""
