"""The GPU back end: TensorRT engines chained on CUDA streams."""
