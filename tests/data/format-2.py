import torch

model = torch.nn.Linear(1024, 1024, bias=False).cuda()
optimizer = torch.optim.AdamW(model.parameters())
try:
    for _ in range(1_000_000):
        model(torch.ones(4, 1024).cuda()).sum().backward()
        optimizer.step()
    data = torch.load("/no/such/file.pt")
    model(data.cuda())
except OSError:
    print("no evaluation")
