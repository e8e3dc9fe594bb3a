"""The gRPC front end: admission, routing, health and the sweeper."""
