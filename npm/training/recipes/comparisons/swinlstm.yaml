extends: simvp
description: Stage 1 is SwinLSTM.
model:
  stage1: {kind: swinlstm, width: 48, blocks: 2}
