"""Moving bytes: retries, byte ranges, public buckets, and subsets of remote HDF5 files."""
