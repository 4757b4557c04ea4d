"""A stage 2 that looks at one cell at a time."""

import torch

import npm


class Lookup(npm.RainNetwork):
    def __init__(self, channels, options):
        super().__init__(channels, options)
        self.table = torch.nn.Conv2d(channels, 1, 1)

    def forward(self, images, terrain):
        return self.table(images)
