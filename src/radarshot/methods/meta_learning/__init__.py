"""The parts of the neural profile methods: preprocessing, a backbone, a head and an adaptation rule."""
