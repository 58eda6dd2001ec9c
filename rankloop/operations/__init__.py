"""Running it: probes, metrics, logs, outages, and the state of workers and queues."""
