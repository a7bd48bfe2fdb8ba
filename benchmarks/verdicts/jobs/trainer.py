import random

import torch
import transformers


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Embedding(100, 64), torch.nn.Linear(64, 32768))

    def forward(self, input_ids, labels):
        return {"loss": self.layers(input_ids).sum()}


def collate(rows):
    ids = torch.ones(len(rows), max(rows), dtype=torch.long)
    return {"input_ids": ids, "labels": ids}


arguments = transformers.TrainingArguments(
    "out",
    num_train_epochs=2,
    gradient_accumulation_steps=2,
    per_device_eval_batch_size=64,
    eval_strategy="steps",
    eval_steps=300,
    save_steps=400,
    remove_unused_columns=False,
    disable_tqdm=True,
)
lengths = [random.randint(20, 300) for _ in range(8000)]
transformers.Trainer(
    Model(), arguments, data_collator=collate, train_dataset=lengths, eval_dataset=lengths[:1000]
).train()
