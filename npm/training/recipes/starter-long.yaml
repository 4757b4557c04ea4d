extends: starter
description: The shipped model. The starter with more teachers and more steps, for a GPU or a patient CPU.
model:
  stage1: {stationary: true}
  stage2: {width: 24}
sampling:
  wet_preference: 0.4
augmentation:
  zoom: 0.25
  windy_share: 0.4
schedule:
  steps: 1800
  weight_decay: 0.15
distillation:
  teachers: 8  # on the corpus, each leaves out one day
  fixed_frame_teachers: 4
  taught_share: 0.6
  length: 4
save_every: 1800
