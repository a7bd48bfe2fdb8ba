"""Programs that branch on what they read back. Prints the peak of each, and of a twin that takes
the path of real values without reading anything."""

import gc
import json
from functools import partial

import torch
import transformers
from torch import nn

transformers.logging.set_verbosity_error()
SMALL = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "vocab_size": 512,
}


def build(kind, config, **options):
    with torch.device("cuda"):
        return kind(config(**SMALL, **options))


def finite_loss(reads):
    model = nn.Linear(2048, 2048).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    assert not reads or torch.isfinite(model.weight).all()
    for _ in range(2):
        loss = model(torch.randn(8, 2048, device="cuda")).sum()
        if reads and not torch.isfinite(loss):
            continue
        loss.backward()
        if not (reads and torch.isnan(model.weight.grad).any()):
            optimizer.step()


def masked_head(reads):
    labels = torch.full((4096,), -100)
    labels[:3000] = 1
    hidden, head = torch.randn(4096, 64, device="cuda"), nn.Linear(64, 8192).cuda()
    head(hidden[labels.cuda() != -100] if reads else hidden[:3000].clone()).sum().backward()


def scaled(reads):
    model = nn.Linear(2048, 2048).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler(enabled=reads)
    for _ in range(3):
        with torch.autocast("cuda", dtype=torch.float16):
            loss = model(torch.randn(8, 2048, device="cuda")).float().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == (65536 if reads else 1)


def mask_of_ones(reads):
    model = build(transformers.LlamaForCausalLM, transformers.LlamaConfig).bfloat16()
    ids = torch.randint(512, (2, 2048)).cuda()
    options = {"attention_mask": torch.ones_like(ids)} if reads else {}
    model(ids, labels=ids, use_cache=False, **options).loss.backward()


def peak(work):
    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    work()
    return torch.cuda.max_memory_allocated() - before


def experts_used():
    options = {"num_local_experts": 8, "experts_implementation": "eager"}
    model = build(transformers.MixtralForCausalLM, transformers.MixtralConfig, **options)
    used = []
    for layer in model.model.layers:
        layer.mlp.experts.act_fn.register_forward_hook(lambda _, x, y: used.append(len(y)))
    ids = torch.randint(512, (2, 256)).cuda()
    model(ids, labels=ids).loss.backward()
    return used


def generated(**options):
    model = build(transformers.LlamaForCausalLM, transformers.LlamaConfig).eval()
    return list(
        model.generate(torch.randint(3, 512, (2, 8)).cuda(), max_new_tokens=60, **options).shape
    )


def stopped_early():
    best, worse = float("inf"), 0
    for _ in range(100):
        loss = torch.randn(1 << 20, device="cuda").square().mean().item()
        best, worse = min(best, loss), worse + (loss >= best or loss < 1)
    return worse


def sampled():
    logits = torch.randn(16, 100, device="cuda")
    actions = torch.distributions.Categorical(logits.softmax(1)).sample()
    torch.distributions.Normal(logits, logits.exp(), validate_args=True).log_prob(logits)
    return [0 <= action < 100 for action in actions.tolist()]


finite_loss(False)  # Makes cuBLAS's workspaces, which would count for whichever came first.
twins = (finite_loss, masked_head, scaled, mask_of_ones)
results = {job.__name__: [peak(partial(job, reads)) for reads in (True, False)] for job in twins}
results["experts"] = experts_used()
results["greedy"] = generated()
results["sampled"] = generated(do_sample=True, top_k=50, top_p=0.9)
results["beams"] = generated(num_beams=4)
nn.init.trunc_normal_(torch.empty(1 << 20, device="cuda"), std=0.02, a=-0.04, b=0.04)
results["worse"] = stopped_early()
results["actions"] = sampled()
results["top"] = torch.randn(50_000, device="cuda").topk(5).indices.tolist()
print(json.dumps(results))
