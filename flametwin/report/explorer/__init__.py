"""The explorer: a local page that redraws a twin's fields as its sliders move, and predictions as JSON."""
