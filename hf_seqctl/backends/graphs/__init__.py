"""A backbone's own `forward`, traced once and run by ONNX Runtime with int8 products."""
