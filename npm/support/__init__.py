"""Plumbing that every layer shares: errors, times, files, YAML, extras, plug-ins and progress."""
