"""Every collective, checked on three ranks against what it must give."""

import os

import torch
import torch.distributed as dist

rank, world = int(os.environ["RANK"]), 3
torch.cuda.set_device(rank)
dist.init_process_group("nccl", device_id=torch.device("cuda", rank))


def ints(*values):
    return torch.tensor(values, device="cuda")


def empty(count):
    return torch.empty(count, dtype=torch.int64, device="cuda")


for operation, expected in (("SUM", 9), ("PRODUCT", 24), ("MAX", 4), ("MIN", 2)):
    dist.all_reduce(total := ints(rank + 2), getattr(dist.ReduceOp, operation))
    assert total.item() == expected, operation
for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
    dist.all_reduce(mean := (ints(rank, -rank) * 1.5).to(dtype), dist.ReduceOp.AVG)
    assert mean.tolist() == [1.5, -1.5], dtype

dist.broadcast(sent := ints(7, 8) if rank == 1 else empty(2), src=1)
assert sent.tolist() == [7, 8]
dist.all_gather_into_tensor(gathered := empty(3), ints(rank))
assert gathered.tolist() == [0, 1, 2]
dist.all_gather(parts := [empty(n + 1) for n in range(world)], ints(*[rank] * (rank + 1)))
assert [part.tolist() for part in parts] == [[0], [1, 1], [2, 2, 2]]
dist.reduce_scatter_tensor(share := empty(1), ints(1, 2, 3) * (rank + 1))
assert share.item() == 6 * (rank + 1)
dist.reduce(total := ints(rank), dst=2)
assert rank != 2 or total.item() == 3
dist.all_to_all_single(swapped := empty(3), ints(0, 1, 2) + 10 * rank)
assert swapped.tolist() == [rank, 10 + rank, 20 + rank]
dist.all_to_all_single(
    swapped := empty(6), ints(*[rank] * 3 * (rank + 1)), [1, 2, 3], [rank + 1] * 3
)
assert swapped.tolist() == [0, 1, 1, 2, 2, 2]
dist.scatter(share := empty(1), [ints(5 + n) for n in range(world)] if rank == 0 else None)
assert share.item() == 5 + rank
dist.gather(ints(rank), parts := [empty(1) for _ in range(world)] if rank == 0 else None)
assert rank != 0 or [part.item() for part in parts] == [0, 1, 2]

passed = empty(1)
ring = [
    dist.P2POp(dist.irecv, passed, (rank - 1) % 3),
    dist.P2POp(dist.isend, ints(rank), (rank + 1) % 3),
]
for work in dist.batch_isend_irecv(ring):
    work.wait()
assert passed.item() == (rank - 1) % 3

pair = dist.new_group([0, 2])
if rank != 1:
    dist.all_reduce(total := ints(rank + 1), group=pair)
    assert total.item() == 4

# More than the value layer keeps of other bytes, and of a different size on each rank.
dist.all_gather_object(objects := [None] * world, {"rank": rank, "pad": "x" * 700_000 * rank})
assert [(entry["rank"], len(entry["pad"])) for entry in objects] == [
    (n, 700_000 * n) for n in range(3)
]
dist.broadcast_object_list(names := ["run", rank], src=2)
assert names == ["run", 2]
if rank == 0:
    dist.send_object_list([torch.Size([4, 5])], dst=1)
elif rank == 1:
    dist.recv_object_list(shapes := [None], src=0)
    assert shapes == [(4, 5)]
dist.barrier()

# A loss has no true value, but all ranks must read the same one.
for _ in range(rank):
    torch.randn(512, 512, device="cuda").mean().item()
dist.all_reduce(loss := torch.randn(512, 512, device="cuda").mean())  # the loss
dist.all_gather_object(losses := [None] * world, loss.item())
assert len(set(losses)) == 1
dist.destroy_process_group()
print("checked", flush=True)
