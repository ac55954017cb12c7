"""What a twin is used for: optimisation, sensitivity and sensors."""
