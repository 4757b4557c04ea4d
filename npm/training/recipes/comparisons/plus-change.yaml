extends: npm-small
description: Our departures. npm-small, predicting the change from the last frame.
model:
  stage1: {predict_change: true}
