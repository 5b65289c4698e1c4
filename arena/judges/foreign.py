from arena.core.errors import first_line as first_line
