"""Readers: one module for each format, each turning files into lazy `Frames`."""
