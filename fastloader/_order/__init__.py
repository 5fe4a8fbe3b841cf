"""Which samples come when and on which rank, and how far the consumer has come.

Start at order.py. A sampler, a stream or the user's iterable decides the order, and each has a
subclass of Order.
"""
