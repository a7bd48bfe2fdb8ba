import torch


def trial(width):
    model = torch.nn.Linear(width, width, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(400):
        optimizer.zero_grad()
        model(torch.empty(8, width, device="cuda")).sum().backward()
        optimizer.step()


for width in [512, 512, 1024, 256, 32768, 128]:
    trial(width)
