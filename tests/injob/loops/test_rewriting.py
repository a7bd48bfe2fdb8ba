"""Code with memfit's probes in it behaves as it was written."""

import subprocess
import sys

JOB = '''
    """The docstring."""
    from __future__ import annotations
    import contextlib, inspect, sys, traceback, weakref
    import torch
    model = torch.nn.Linear(4, 4).to(sys.argv[1])
    total, order = 0, []

    def noted(value):
        order.append(value)
        return value

    def count(limit):
        """Its docstring."""
        global total
        n = 0
        def bump():
            nonlocal n
            n += 1
        while n < limit:
            bump()
            if n == 2:
                continue
            total += n
        else:
            total += 100
        return n

    def pairs():
        for n in range(3):
            yield (yield n)

    class Counter:
        __hidden = 1
        def step(self):
            self.__hidden += 1
            return 0 < self.__hidden < 4

    def survives(n):
        with contextlib.suppress(IndexError):
            return n + order[n + 99]
        try:
            return divmod(n, noted(0))
        except ZeroDivisionError:
            return n

    def spread(*args, **kwargs):
        return args, kwargs

    counter = Counter()
    for step in range(3):
        model(torch.ones(4, device=sys.argv[1]))
        print(count(step + 2), noted(1) < noted(2) < noted(0) < noted(9), counter.step())
        print(list(pairs()), (found := step * 2) and found, [1, 2, 3][step:], f"{step + 1:02d}")
        print(survives(step) + abs(survives(step + 1)), spread(noted(step), b=noted(1), a=step))
        print({noted(1): noted(2), **{step: 3}}.get(step), step in [noted(3), *order[:1]])
        print([n for n in () if undefined], sum(n * step for n in order if (last := n)), last)
        print(f"{step!r:>{step + 1}}".endswith("1"), max([1, 2], key=lambda n: n * (1 - step)))
        print(spread(sys.version_info, step)[1], sys.version_info >= (step, step))
        print(noted(0) < step + 1 < noted(2) < noted(3), [step] * (step // 2), "abc"[step // 2 :])
        print(torch.eye(3)[:, step], torch.eye(3)[step, 0], spread(7, 8, 9)[0][step])
        print([n for n in range(4) if n <= step], list(map(lambda n: n > step, (1, 2))))
        step and print("later") or print("either way", noted(4) if step == 1 else 5)
        with contextlib.nullcontext(step // 2) as half, contextlib.nullcontext(half + 1) as more:
            def inner(first=step % 2, *, second=more):
                return first, second
            print(inner())
        for item in (torch.ones(1) for _ in range(2)):
            alive = weakref.ref(item)
            del item
            print(alive() is None)
        match step % 2:
            case 1 if noted(step) > 1:
                print("never")
            case 0:
                print(next(iter([]), "empty"))
    print(total, order, __doc__, count.__doc__, __name__, __file__, __spec__, sys.path[0])
    print(inspect.getsourcelines(count)[1], sorted(n for n in globals() if "memfit" in n))
    try:
        for step in range(2):
            next(iter(count(None)))
    except TypeError as error:
        print([(f.name, f.lineno) for f in traceback.extract_tb(error.__traceback__)])
    '''


def test_loops_that_prepare_data_are_not_traced_for_long(project):
    job = """
        import builtins, json, torch
        traced = []
        def split(words):
            for word in words:
                traced.append(builtins.__memfit_tracing__)
        for line in range(1000):
            split(range(20))
        [split(range(1000)) for document in range(100)]
        model = torch.nn.Linear(4, 4).cuda()
        print(json.dumps([len(traced), sum(traced)]))
        """
    words, traced = project.predict(job).printed
    assert words == 120_000
    assert 0 < traced < 6000


def test_a_job_prints_what_it_would_without_memfit(project):
    script = project.write(JOB)
    plain = subprocess.run([sys.executable, script, "cpu"], capture_output=True, text=True)
    assert plain.returncode == 0, plain.stderr
    assert project.predict(script, args=["cuda"]).expect("fits").stdout == plain.stdout
