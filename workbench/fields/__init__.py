"""Any field of a scene, a forecast, a hindcast or scores, made ready to draw. Nothing here draws."""
