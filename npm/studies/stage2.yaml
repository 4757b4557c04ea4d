format_version: 1
title: Stage 2, as in the paper's Table 3
seconds: 400
shares: stage1
recipes:
  - npm-small
  - stegogan-paired
  - stegogan
  - pix2pix
  - bbdm
