"""The schedules that a tuner may try, and the order in which it meets them."""
