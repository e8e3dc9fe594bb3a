"""Job state, queues and the device registry, in Redis."""
