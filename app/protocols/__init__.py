"""Request parsing and response encoding: native JSON, the Open Inference Protocol and MLflow."""
