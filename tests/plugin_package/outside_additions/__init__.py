"""A reader, a stage 2 and a page."""
