"""Request handlers. `unwire.worker.services.SERVICES` maps service names to them."""
