from common import evaluate, train


class Runner:
    def __init__(self):
        self.state = {"step": 0}
        self.seen = 0

    def due(self, every):
        return self.state["step"] % every == 0

    def step(self):
        train()
        self.state["step"] += 1
        self.seen += 32
        if self.due(10):
            print(self.seen)
        if self.due(1234):
            evaluate(200_000)


runner = Runner()
for _ in range(30):
    for _ in range(100):
        runner.step()
