from common import evaluate, train


def main():
    since, evaluations = 0, 0
    for _ in range(3000):
        train()
        since += 1
        if since >= 250:
            since = 0
            evaluations += 1
            evaluate(200_000 if evaluations == 9 else 100)


main()
