format_version: 1
title: Stage 1, as in the paper's Table 1 and Figure 4
seconds: 400
shares: stage2
recipes:
  - {recipe: npm-small, seeds: 3}
  - {recipe: simvp, seeds: 3}
  - simvp-v2
  - tau
  - phydnet
  - predrnn-v2
  - swinlstm
rivals: [persistence, observed-advection]
