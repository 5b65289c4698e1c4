"""GRASP: its questions, its reward and its ID-corruption probe."""
