extends: npm-small
description: PreDiff, which forecasts from past rain alone, at the corpus's scale.
model:
  past_rain: {kind: prediff}
sampling: {crop: 96, batch: 8, wet_preference: 0.6}
stage2_sampling: {crop: 64, batch: 8, wet_preference: 0.9}
augmentation: {turn: true, drift: 0.5}
schedule: {steps: 2500, optimiser: muon, learning_rate: 0.004, decay: linear, warmup: 50, weight_decay: 0.05}
stage2_schedule: {steps: 2500, optimiser: muon, learning_rate: 0.004, decay: linear, warmup: 30}
