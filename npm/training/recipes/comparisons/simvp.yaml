extends: npm-small
description: Stage 1 is SimVP, with Inception modules.
model:
  stage1: {kind: simvp, width: 16, hidden: 64, blocks: 2}
sampling: {season_aware: false}
consistency_weight: 0
