"""Every hardware decision: rates, digits, widths, FIFO depths, cycles and area."""
