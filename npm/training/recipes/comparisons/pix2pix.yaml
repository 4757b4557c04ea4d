extends: npm-small
description: Stage 2 is Pix2Pix.
model:
  stage2: {kind: pix2pix, width: 8, blocks: 3}
