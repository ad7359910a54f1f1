"""Training a model's predictor, joint and adapter over its frozen encoder."""
