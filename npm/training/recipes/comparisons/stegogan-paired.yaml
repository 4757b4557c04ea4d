extends: npm-small
description: Stage 2 is paired StegoGAN, the paper's choice. The same as npm-small.
model:
  stage2: {kind: stegogan, paired_weight: 100}
