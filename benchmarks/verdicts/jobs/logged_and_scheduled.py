import math
import sys

from common import optimizer, train

steps = int(sys.argv[1]) if sys.argv[1:] else 2000
for step in range(steps):
    rate = step / 20 if step < 20 else math.cos(step / steps)
    for group in optimizer.param_groups:
        group["lr"] = 1e-3 * rate
    loss = train()
    if step % 10 == 0:
        print(step, loss.item())
