"""Train every layer with Keras, epoch by epoch."""
