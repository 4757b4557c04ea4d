extends: plus-local
description: Our departures. Then a stage 2 of chances, fitted on the forecast.
model:
  stage2: {kind: exceedance, width: 16}
