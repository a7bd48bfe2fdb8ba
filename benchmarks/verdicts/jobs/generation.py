import torch
import transformers

config = transformers.LlamaConfig(
    vocab_size=2000,
    hidden_size=1024,
    intermediate_size=1024,
    num_hidden_layers=2,
    num_attention_heads=8,
)
with torch.device("cuda"):
    model = transformers.LlamaForCausalLM(config)
for _ in range(2):
    prompts = torch.ones(64, 16, dtype=torch.long, device="cuda")
    model.generate(prompts, max_new_tokens=600, do_sample=True)
