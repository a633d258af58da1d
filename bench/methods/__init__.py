"""The ways to learn labels. Each is one module here, which registers its protocols."""
