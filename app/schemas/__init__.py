"""Request and response schemas, and the OpenAPI document with its examples."""
