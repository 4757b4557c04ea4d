format_version: 1
title: The paper's ablation (Table 4), then our departures
seconds: 400
shares: stage2
recipes:
  - {recipe: npm-small, seeds: 3}
  - {recipe: simvp, seeds: 3}
  - recipe: plus-lka
  - recipe: plus-temporal
  - recipe: plus-consistency
  - recipe: plus-day
  - recipe: plus-hour
  - recipe: plus-change
  - recipe: plus-solar-time
  - recipe: plus-local
  - recipe: plus-exceedance
  - recipe: plus-starter
