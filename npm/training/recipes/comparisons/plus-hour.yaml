extends: plus-day
description: Ablation. Then the hour embedding. Season-aware sampling then makes npm-small.
model:
  stage1: {hour_embedding: true}
