"""One module for each table of `bench/run`. A name that starts with `_` is a helper."""
