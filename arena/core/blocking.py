from arena.core.tasks import wait_for as wait_for
