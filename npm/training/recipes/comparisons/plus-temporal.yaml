extends: plus-lka
description: Ablation. Then temporal attention.
model:
  stage1: {temporal_attention: true}
