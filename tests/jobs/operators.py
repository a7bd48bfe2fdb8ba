"""Runs operators that reach each of NVIDIA's libraries, and prints each one's peak or error."""

import json

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def tensor(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda", dtype=dtype, requires_grad=True)


def trained(module, *inputs):
    output = module.cuda()(*inputs)
    (output[0] if isinstance(output, tuple) else output).sum().backward()


def attention(backend, dtype=torch.bfloat16, heads=8, **options):
    query = tensor(2, 8, 1024, 64, dtype=dtype)
    key, value = (tensor(2, heads, 1024, 64, dtype=dtype) for _ in range(2))
    with sdpa_kernel(backend):
        functional.scaled_dot_product_attention(query, key, value, **options).sum().backward()


def packed_lstm():
    packed = nn.utils.rnn.pack_padded_sequence(tensor(9, 3, 16), [9, 5, 2])
    nn.LSTM(16, 32).cuda()(packed)[0].data.sum().backward()


def ctc():
    targets = torch.ones(40, dtype=torch.int32)
    functional.ctc_loss(tensor(50, 4, 20).log_softmax(2), targets, [50] * 4, [10] * 4).backward()


def benchmarked_convolution():
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        trained(nn.Conv2d(24, 48, 3), tensor(8, 24, 32, 32))


def graph():
    x, side, captured = (
        torch.ones(1 << 20, device="cuda"),
        torch.cuda.Stream(),
        torch.cuda.CUDAGraph(),
    )
    with torch.cuda.graph(captured):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            assert torch.cuda.is_current_stream_capturing()
            y = x * 2
        torch.cuda.current_stream().wait_stream(side)
    assert not torch.cuda.is_current_stream_capturing()
    captured.replay()
    return y


def streams():
    stream, start, end = (
        torch.cuda.Stream(priority=-1),
        torch.cuda.Event(True),
        torch.cuda.Event(True),
    )
    pinned = torch.ones(1 << 20).pin_memory()
    assert pinned.is_pinned() and not torch.ones(4).is_pinned() and pinned.sum() == 1 << 20
    start.record()
    with torch.cuda.stream(stream):
        pinned.cuda(non_blocking=True).record_stream(torch.cuda.default_stream())
    end.record()
    assert start.elapsed_time(end) > 0


def profiled():
    with torch.profiler.profile(profile_memory=True) as profile:
        tensor(512, 512).mm(tensor(512, 512))
    assert any(event.device_memory_usage for event in profile.events())


def own_history():
    torch.cuda.memory._record_memory_history()
    tensor(512, 512)
    assert torch.cuda.memory._snapshot()["device_traces"][0]
    torch.cuda.memory._record_memory_history(None)


def sparse():
    return torch.eye(64).to_sparse_csr().cuda()


def square(*batch, dtype=torch.float32):
    return torch.eye(96, dtype=dtype).repeat(*batch, 1, 1).cuda()


OPERATORS = {
    "matmul": lambda: [
        tensor(64, 64, dtype=t) @ tensor(64, 64, dtype=t)
        for t in (torch.half, torch.double, torch.cfloat)
    ],
    "bmm": lambda: tensor(4, 64, 64) @ tensor(4, 64, 64),
    "outer bmm": lambda: tensor(4, 64, 1) @ tensor(4, 1, 64),
    "dot": lambda: (tensor(64) @ tensor(64), tensor(64, 64) @ tensor(64)),
    "int matmul": lambda: torch._int_mm(*[torch.ones(64, 64, dtype=torch.int8, device="cuda")] * 2),
    "conv1d": lambda: trained(nn.Conv1d(16, 32, 3), tensor(8, 16, 128)),
    "conv2d": lambda: trained(nn.Conv2d(16, 32, 3), tensor(8, 16, 32, 32)),
    "conv3d": lambda: trained(nn.Conv3d(16, 32, 3), tensor(2, 16, 8, 8, 8)),
    "transposed": lambda: trained(nn.ConvTranspose2d(16, 32, 3), tensor(8, 16, 32, 32)),
    "grouped": lambda: trained(nn.Conv2d(16, 32, 3, groups=4), tensor(8, 16, 32, 32)),
    "benchmarked": benchmarked_convolution,
    "batch norm": lambda: trained(nn.BatchNorm2d(16), tensor(8, 16, 32, 32)),
    "instance norm": lambda: trained(nn.InstanceNorm2d(16, affine=True), tensor(8, 16, 32, 32)),
    "rms norm": lambda: trained(nn.RMSNorm(512), tensor(64, 512)),
    "grid sample": lambda: (
        functional.grid_sample(tensor(2, 3, 8, 8), tensor(2, 8, 8, 2), align_corners=True)
        .sum()
        .backward()
    ),
    "ctc": ctc,
    "lstm": lambda: trained(nn.LSTM(16, 32, 3, bidirectional=True, proj_size=8), tensor(9, 3, 16)),
    "packed lstm": packed_lstm,
    "gru": lambda: trained(nn.GRU(16, 32, 2, bias=False), tensor(9, 3, 16)),
    "rnn": lambda: trained(nn.RNN(16, 32), tensor(9, 3, 16)),
    "flash attention": lambda: attention(SDPBackend.FLASH_ATTENTION, is_causal=True),
    "efficient attention": lambda: attention(SDPBackend.EFFICIENT_ATTENTION, torch.float32),
    "cudnn attention": lambda: attention(SDPBackend.CUDNN_ATTENTION, is_causal=True),
    "cudnn attention, dropout": lambda: attention(SDPBackend.CUDNN_ATTENTION, dropout_p=0.125),
    "cudnn attention, shared heads": lambda: attention(
        SDPBackend.CUDNN_ATTENTION, heads=2, enable_gqa=True
    ),
    "cudnn attention, mask": lambda: attention(
        SDPBackend.CUDNN_ATTENTION,
        attn_mask=torch.ones(1024, 1024, dtype=torch.bool, device="cuda"),
    ),
    "orthogonal": lambda: nn.init.orthogonal_(torch.empty(256, 128, device="cuda")),
    **{
        f"{name}{label}": lambda name=name, batch=batch: getattr(torch.linalg, name)(square(*batch))
        for name in ("qr", "svd", "eigh", "cholesky", "inv", "det", "pinv", "lu_factor")
        for label, batch in (("", ()), (", batched", (40,)))
    },
    "solve": lambda: torch.linalg.solve(square(dtype=torch.cdouble), square(dtype=torch.cdouble)),
    "lstsq": lambda: torch.linalg.lstsq(square(), square()),
    "triangular": lambda: torch.linalg.solve_triangular(square(), square(), upper=True),
    "fft": lambda: torch.fft.irfft2(torch.fft.rfft2(tensor(8, 64, 64))).sum().backward(),
    "csr product": lambda: (sparse() @ tensor(64, 8), sparse() @ tensor(64).detach()),
    "coo product": lambda: torch.sparse.mm(torch.eye(64).to_sparse().cuda(), tensor(64, 8)),
    "sort": lambda: (tensor(1 << 20).sort(), tensor(1 << 20).cumsum(0), tensor(64, 4096).topk(8)),
    "embedding": lambda: trained(
        nn.Embedding(1000, 64), torch.randint(1000, (8192,), device="cuda")
    ),
    "runtime compiled": lambda: (tensor(64, 64).prod(), torch.special.i1(tensor(64))),
    "streams": streams,
    "graph": graph,
    "profiler": profiled,
    "own history": own_history,
}

results = {}
for name, operator in OPERATORS.items():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    try:
        operator()
        results[name] = torch.cuda.max_memory_allocated() - before
    except Exception as error:
        results[name] = f"{type(error).__name__}: {error}"
print(json.dumps(results))
