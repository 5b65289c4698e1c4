"""Measuring judges against people's choices."""

# The file formats of published benchmarks, as lazy "module:function" entries. A reader returns
# None for a path that is not its own, which is then read as a plain table or folder of outputs.
PAIR_READERS = ("arena.suites.mmrb2.files:load_pairs",)
VERDICT_READERS = ("arena.suites.mmrb2.files:load_judgements",)
PAIR_WRITER = "arena.suites.mmrb2.files:write_pairs"
VERDICT_WRITER = "arena.suites.mmrb2.files:write_judgements"
