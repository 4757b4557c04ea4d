"""Counts, scores and intervals."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, ["files", "outcomes", "scores", "summary"], {"gauge_rain": ["read_gauge_rain"]}
)
