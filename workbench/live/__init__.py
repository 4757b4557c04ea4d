"""Following the newest images: one download and one forecast, whoever is watching."""

from workbench.live.feeds import Feed, FolderFeed, ServiceFeed
from workbench.live.follower import Bulletin, Follower
from workbench.live.watch import Watch

__all__ = ["Bulletin", "Feed", "FolderFeed", "Follower", "ServiceFeed", "Watch"]
