format_version: 1
title: Images, past rain, or both, as in the paper's Figure 4
recipes:
  - prediff
rivals: [npm, npm-radar, observed-persistence, observed-advection]
