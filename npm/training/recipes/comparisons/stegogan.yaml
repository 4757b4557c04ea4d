extends: npm-small
description: Stage 2 is StegoGAN on unpaired images and rain.
model:
  stage2: {kind: stegogan, paired_weight: 0}
