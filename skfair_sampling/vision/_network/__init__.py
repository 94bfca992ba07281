"""ResNet50 as a Keras graph, its weights, and the features that it computes."""
