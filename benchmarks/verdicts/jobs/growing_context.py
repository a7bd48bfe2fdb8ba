import torch

model = torch.nn.Sequential(torch.nn.Embedding(1000, 256), torch.nn.Linear(256, 50_000)).cuda()
tokens = torch.zeros(64, 1, dtype=torch.long, device="cuda")
with torch.no_grad():
    for _ in range(1500):
        logits = model(tokens[:, -256:])[:, -1]
        tokens = torch.cat([tokens, logits[:, :1000].argmax(-1, keepdim=True)], 1)
