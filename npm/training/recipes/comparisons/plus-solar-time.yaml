extends: plus-change
description: Our departures. Then local solar time, and a day that is jittered and dropped.
model:
  stage1: {solar_time: true}
augmentation: {day_jitter: 20, day_drop: 0.9}
