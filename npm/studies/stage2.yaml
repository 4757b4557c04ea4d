format_version: 1
title: Stage 2, as in the paper's Table 3
seconds: 400
shares: stage1
recipes:
  - recipe: npm-small
  - recipe: stegogan-paired
  - recipe: stegogan
  - recipe: pix2pix
  - recipe: bbdm
