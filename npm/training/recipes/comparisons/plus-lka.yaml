extends: npm-small
description: Ablation. SimVP with large-kernel attention in place of Inception.
model:
  stage1: {temporal_attention: false, day_embedding: false, hour_embedding: false}
sampling: {season_aware: false}
consistency_weight: 0
