"""GenArena: its folders, and its battle logs."""
