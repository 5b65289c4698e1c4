"""What the first release (commit db2182c) promised, seen only as a user sees it.

Each test describes something of today's code and holds it against a JSON file that the release
wrote. An addition passes and a removal fails. Never edit those files: to pin more, put this folder
beside the release's `arena` package and run it with ARENA_RECORD_PINS=1.
"""
