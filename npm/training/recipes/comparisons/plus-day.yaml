extends: plus-consistency
description: Ablation. Then the day embedding.
model:
  stage1: {day_embedding: true}
