"""The networks that the paper compares NPM with, each written from its published description."""
