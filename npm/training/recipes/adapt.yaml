extends: starter
description: What `nowcast adapt` fine-tunes with. It keeps the date, the ground and the winds of one region true.
augmentation:
  turn: false  # prevailing winds and the sides of mountains are there to be learnt
  wind: 0
  kelvin_offset: 1
  hour_jitter: 0.3
  elevation_drop: 0
  day_jitter: 10  # so that it learns the season, and not each day's weather by its date
  day_drop: 0
  cold_ground: 0
distillation:
  teachers: 0  # a year has days to spare for calibration
fine_tune:
  steps: 2400
  learning_rate: 0.003
save_every: 200
