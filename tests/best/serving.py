"""A real service in a thread, and calls from several threads at once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread

from arena.viewer.job import serve


@contextmanager
def serving(judge, **options):
    service = serve(judge, **{"port": 0, **options})
    thread = Thread(target=service.serve, daemon=True)
    thread.start()
    try:
        yield service
    finally:
        service.stop()
        thread.join(30)


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result(60) for future in [pool.submit(call) for call in calls]]
