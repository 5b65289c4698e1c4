"""Code that runs under another Python, in a process that may crash or hang without harm."""
