"""Training utilities: the optimization loop, episode sampling, the inner loop and augmentation."""
