extends: starter
description: Our departures. Then patches, Muon and more augmentation, which is one network of the starter.
model: {members: 1, mirrors: 1}
split: {train_on_validation: false}
