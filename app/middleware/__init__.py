"""HTTP infrastructure that the routers share."""
