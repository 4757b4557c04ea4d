format_version: 1
title: Stage 1, as in the paper's Table 1 and Figure 4
seconds: 400
shares: stage2
recipes:
  - {recipe: npm-small, seeds: 3}
  - {recipe: simvp, seeds: 3}
  - recipe: simvp-v2
  - recipe: tau
  - recipe: phydnet
  - recipe: predrnn-v2
  - recipe: swinlstm
rivals: [persistence, observed-advection]
