"""MMRB2: its benchmark pairs and judgement files."""
