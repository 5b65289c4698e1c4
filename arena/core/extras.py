from arena.core.errors import require as require
