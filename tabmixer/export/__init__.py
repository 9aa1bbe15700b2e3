"""A saved model as one ONNX file, which predicts without this package."""
