extends: starter
description: The starter's design on three channels at 2 km, for a year of data and a GPU.
model:
  channels: [ir105, wv063, wv073]
  resolution: 0.02
  stage1:
    patch: 4
    strides: [2, 2]  # so that its blocks see about as far as the starter's
    stationary: true
split:
  train_on_validation: false
sampling:
  crop: 384
  batch: 4
augmentation:
  day_jitter: 10
  day_drop: 0  # with only a few weeks of data, set 0.9, or it learns a false season
schedule:
  steps: 20000
  weight_decay: 0.05
distillation:
  teachers: 0  # a year has days to spare for calibration
save_every: 1000
