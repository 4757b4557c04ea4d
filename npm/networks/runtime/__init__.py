"""Running a trained system fast: precision, tiles and memory."""
