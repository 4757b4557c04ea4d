extends: plus-solar-time
description: Our departures. Then no averaging over the whole image.
model:
  stage1: {local: true}
