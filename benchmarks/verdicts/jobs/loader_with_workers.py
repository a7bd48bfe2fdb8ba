import torch
from common import train


class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 2400

    def __getitem__(self, index):
        return torch.zeros(9000 if index == 2000 else 20 + index % 50)


def pad(clips):
    return torch.nn.utils.rnn.pad_sequence(clips, batch_first=True)


loader = torch.utils.data.DataLoader(Clips(), 4, num_workers=2, collate_fn=pad)
for _ in range(3):
    for index, batch in enumerate(loader):
        train(batch.numel())
        if index % 100 == 0:
            print(index)
