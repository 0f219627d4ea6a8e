"""One script on several processes, through MPI. Run alone, it is the only rank and needs no MPI."""

from autodiff.distributed.collectives import (
    allgather,
    allreduce,
    barrier,
    broadcast,
    checksum,
    lockstep,
    once,
    rank,
    require_plain,
    require_same,
    shard,
    size,
    together,
)
from autodiff.distributed.sums import sharded_sum, total
from autodiff.distributed.world import RankError

__all__ = [
    "RankError",
    "allgather",
    "allreduce",
    "barrier",
    "broadcast",
    "checksum",
    "lockstep",
    "once",
    "rank",
    "require_plain",
    "require_same",
    "shard",
    "sharded_sum",
    "size",
    "together",
    "total",
]
