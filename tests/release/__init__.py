"""What users have stored with a release: a database, fingerprints and content hashes.

Each test holds today's code against a JSON file that the first release (commit db2182c) wrote.
Never edit those files: to pin more, put this folder beside the release's `arena` package and run
it with ARENA_RECORD_PINS=1.
"""
