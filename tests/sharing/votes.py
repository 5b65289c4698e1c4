"""A vote put straight into a database."""

import secrets

from arena.storage.boards import find_edition, show_edition
from arena.storage.database import writing


def vote(db, voter, prompt="p1"):
    with writing(db) as connection:
        show_edition(connection, find_edition(connection))
        connection.execute(
            """INSERT INTO human_votes BY NAME
            SELECT ? AS id, ? AS voter, prompt_id, x.model AS a, y.model AS b, prompt,
                x.digest AS a_digest, y.digest AS b_digest, 'a' AS label, true AS a_first,
                false AS undone, now()::TIMESTAMP AS created
            FROM expected x JOIN expected y USING (prompt_id, prompt)
            WHERE prompt_id = ? AND x.model = 'best' AND y.model = 'worst' LIMIT 1""",
            [secrets.token_hex(16), voter, prompt],
        )
