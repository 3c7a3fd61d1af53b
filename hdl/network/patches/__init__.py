"""The convolutional layer, around the dense layer's lanes and learner."""
