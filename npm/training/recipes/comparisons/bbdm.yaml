extends: npm-small
description: Stage 2 is a Brownian-bridge diffusion, whose draws give chances.
model:
  stage2: {kind: bbdm, width: 8, blocks: 3, sampling_steps: 10, draws: 4}
