"""The command line: parse, read, one library call, write."""
