extends: simvp
description: Stage 1 is TAU, with its differential divergence.
model:
  stage1: {kind: tau, width: 16, hidden: 64, blocks: 3, expansion: 2}
consistency_weight: 0.1
