format_version: 1
title: The paper's ablation (Table 4), then our departures
seconds: 400
shares: stage2
recipes:
  - {recipe: npm-small, seeds: 3}
  - {recipe: simvp, seeds: 3}
  - plus-lka
  - plus-temporal
  - plus-consistency
  - plus-day
  - plus-hour
  - plus-change
  - plus-solar-time
  - plus-local
  - plus-exceedance
  - plus-starter
