"""A small transformer under each kind of parallelism. The first argument names it."""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

WIDTH, LAYERS, BATCH, TOKENS = 1024, 4, 8, 256


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


def ddp(model):
    return nn.parallel.DistributedDataParallel(model.cuda(), find_unused_parameters=True)


def fsdp1(model):
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    return FullyShardedDataParallel(
        model, auto_wrap_policy=ModuleWrapPolicy({Block}), device_id=device, sync_module_states=True
    )


def fsdp2(model, mesh=None):
    from torch.distributed.fsdp import fully_shard

    for block in model:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def tensor(model, mesh=None):
    from torch.distributed.tensor import parallel

    mesh = mesh or init_device_mesh("cuda", (world,))
    plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
    for block in model.cuda():
        parallel.parallelize_module(block, mesh, plan)
    return model


def both(model):
    mesh = init_device_mesh("cuda", (world // 2, 2), mesh_dim_names=("data", "tensor"))
    return fsdp2(tensor(model, mesh["tensor"]), mesh["data"])


def pipeline(model):
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    part = model[rank * LAYERS // world : (rank + 1) * LAYERS // world].cuda()
    stage = PipelineStage(part, rank, world, device)
    schedule = Schedule1F1B(stage, 4, loss_fn=nn.functional.mse_loss)

    def run(batch):
        schedule.step(*[batch] * (rank == 0), target=batch if rank == world - 1 else None)

    return part, run


def save(model, optimizer):
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.checkpoint.state_dict import get_state_dict

    state = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))
    checkpoint.save(state, checkpoint_id="checkpoint")
    if "--load" in sys.argv:
        checkpoint.load(state, checkpoint_id="checkpoint")


rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl", device_id=device if sys.argv[1] == "both" else None)
model = globals()[sys.argv[1]](nn.Sequential(*(Block() for _ in range(LAYERS))))
if isinstance(model, tuple):
    model, run = model
else:

    def run(batch):
        loss = model(batch).square().mean()
        loss.backward()
        dist.all_reduce(loss.detach(), dist.ReduceOp.AVG)


optimizer = torch.optim.AdamW(model.parameters(), foreach=sys.argv[1] not in ("tensor", "both"))
for step in range(1000):
    run(torch.randn(BATCH, TOKENS, WIDTH, device=device))
    optimizer.step()
    optimizer.zero_grad()
    if step == 1 and "--save" in sys.argv:
        save(model, optimizer)
        if rank == 0:
            print(json.dumps(sorted(os.listdir("checkpoint"))))
