format_version: 2
description: The published system. Three channels and terrain at 2 km, then paired StegoGAN. It needs GPUs.
model:
  channels: [ir105, wv063, wv073]
  resolution: 0.02
  stage1:
    width: 64
    strides: [1, 2, 1, 2]
    hidden: 512
    blocks: 3
  stage2:
    kind: stegogan
    width: 64
    blocks: 9
truth: radar
split:
  test:
    - {first: 2023-07-01}
  validation_share: 0.03
sampling:
  crop: 768
  batch: 1
  season_aware: true
  month_weights: {}  # for instance {12: 2, 1: 2} to draw those months twice as often
consistency_weight: 0.1
schedule:
  steps: 200000
  optimiser: adam
  learning_rate: 1e-4
  decay: cosine
stage2_sampling:
  crop: 256
  batch: 1
stage2_schedule:
  steps: 200000
  optimiser: adam
  learning_rate: 2e-4
  momentum: 0.5
  decay: linear
fine_tune:
  steps: 5000
  learning_rate: 3e-5
save_every: 1000
