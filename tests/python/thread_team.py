"""Runs a job of several ranks in one process, with a thread for each."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pageboost._comm import Transport


class ThreadTransport(Transport):
    def __init__(self, rank, barrier, slots):
        self.rank, self.processes = rank, len(slots)
        self.barrier, self.slots = barrier, slots

    def combine(self, own, function):
        self.slots[self.rank] = own
        self.barrier.wait()
        result = function(self.slots)
        self.barrier.wait()
        return result

    def allreduce(self, values, takes_max):
        values[:] = self.combine(values, (np.maximum if takes_max else np.add).reduce)

    def broadcast(self, content, root):
        content[:] = self.combine(content, lambda slots: slots[root].copy())

    def reduce_scatter(self, blocks):
        blocks[0] = self.combine(blocks, np.add.reduce)[self.rank]

    def abort(self, failure):
        self.barrier.abort()


def start_ranks(processes, work):
    """Calls `work(rank, comm)` on each rank, and returns their finished futures."""
    barrier, slots = threading.Barrier(processes, timeout=120), [None] * processes
    with ThreadPoolExecutor(processes) as pool:
        comms = [ThreadTransport(rank, barrier, slots) for rank in range(processes)]
        return [pool.submit(work, comm.rank, comm) for comm in comms]


def run_ranks(processes, work):
    return [future.result() for future in start_ranks(processes, work)]
