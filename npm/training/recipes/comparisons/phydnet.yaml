extends: simvp
description: Stage 1 is PhyDNet, with its moment loss.
model:
  stage1: {kind: phydnet, width: 24, blocks: 2}
