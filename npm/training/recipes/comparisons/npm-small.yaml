extends: paper
description: The paper's system at the corpus's scale, on ir105 at 0.1 degree. The comparisons start from it.
model:
  channels: [ir105]
  resolution: 0.1
  stage1: {width: 16, hidden: 64, blocks: 3, expansion: 2}
  stage2: {width: 8, blocks: 3, matched_weight: 1, pool: 0}  # the weight of StegoGAN's published runs
truth: null
correct_viewing_angle: true
split:
  test:  # the corpus's test days
    - {first: 2016-08-04, last: 2016-08-04}
    - {first: 2019-12-30, last: 2019-12-31}
  validation_share: 0.15
sampling: {crop: 64, batch: 4, wet_preference: 0.7}
stage2_sampling: {crop: 64, batch: 4, wet_preference: 0.7}
augmentation: {turn: true}
schedule: {steps: 2000, learning_rate: 2e-3, warmup: 50}
stage2_schedule: {steps: 2000, learning_rate: 1e-3}
