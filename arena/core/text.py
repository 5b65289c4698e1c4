from arena.core.errors import printable as printable
