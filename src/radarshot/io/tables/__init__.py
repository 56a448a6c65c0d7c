"""Interpret the rows and columns of delimited text, a worksheet or a matrix."""
