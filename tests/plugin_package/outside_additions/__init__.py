"""A reader, a stage 2, a loss and a page."""
