"""A loader for tf.data and Keras. Only `passes` imports no TensorFlow."""
