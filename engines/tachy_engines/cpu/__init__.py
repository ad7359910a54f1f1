"""The CPU back end: the same graphs on ONNX Runtime."""
