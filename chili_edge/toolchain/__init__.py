"""The offline side: from a trained model to a checked engine."""
