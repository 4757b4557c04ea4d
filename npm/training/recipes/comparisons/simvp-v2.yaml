extends: simvp
description: Stage 1 is SimVP v2, with gated attention.
model:
  stage1: {kind: simvp-v2, width: 16, hidden: 64, blocks: 3, expansion: 2}
