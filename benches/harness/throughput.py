"""Many clients at once."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import Empty, SimpleQueue

import psycopg

from .suite import Query
from .threescore import Threescore

ROUNDS = 16


def queries_per_second(queries: list[Query], clients: int, ours: Threescore) -> float:
    """Whatever their number, the clients share the same queries in the same shuffled order."""
    waiting: SimpleQueue[Query] = SimpleQueue()
    for query in random.Random(0).sample(queries * ROUNDS, len(queries) * ROUNDS):
        waiting.put(query)

    def work(connection: psycopg.Connection[tuple[object, ...]]) -> None:
        while True:
            try:
                query = waiting.get_nowait()
            except Empty:
                return
            connection.execute(query.sql)

    with ExitStack() as stack, ThreadPoolExecutor(clients) as pool:
        connections = [stack.enter_context(ours.another_connection()) for _ in range(clients)]
        start = time.perf_counter()
        list(pool.map(work, connections))
        return len(queries) * ROUNDS / (time.perf_counter() - start)
