import torch

with torch.device("cuda"):
    body = torch.nn.Sequential(*[torch.nn.Linear(16384, 16384) for _ in range(5)])
    head = torch.nn.Linear(16384, 10)
body.requires_grad_(False)
optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()])
for epoch in range(40):
    if epoch == 25:
        body.requires_grad_(True)
    for _ in range(50):
        optimizer.zero_grad()
        head(body(torch.empty(8, 16384, device="cuda"))).sum().backward()
        optimizer.step()
