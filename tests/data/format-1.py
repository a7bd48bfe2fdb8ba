import torch

model = torch.nn.Linear(1024, 1024, bias=False).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    loss = model(torch.ones(4, 1024).cuda()).sum()
    loss.backward()
    loss.item()
    optimizer.step()
