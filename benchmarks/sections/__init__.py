"""Each function here yields rows of the benchmark table."""
