"""Celery workers, one for each device, and the launchers that start them."""
