import torch

with torch.device("cuda"):
    model = torch.nn.Sequential(*[torch.nn.Linear(8192, 8192) for _ in range(10)])
optimizer = torch.optim.AdamW(model.parameters())
for step in range(600):
    if step % 250 == 0:
        with torch.no_grad():
            model(torch.empty(65536, 8192, device="cuda"))
    optimizer.zero_grad()
    model(torch.empty(8, 8192, device="cuda")).sum().backward()
    optimizer.step()
