extends: simvp
description: Stage 1 is PredRNN v2, with decoupling and reverse scheduled sampling.
model:
  stage1: {kind: predrnn-v2, width: 24, blocks: 2, kernel: 3}
