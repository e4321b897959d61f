"""What the product does, as plain functions. Nothing here knows of HTTP."""
