"""HTTP routes, one module per resource. The first line of a route's docstring is its OpenAPI summary."""
