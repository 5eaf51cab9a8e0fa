"""A large pretrained teacher, which labels the training photos once for a small detector."""
