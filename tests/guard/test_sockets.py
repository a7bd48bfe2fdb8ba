"""A job reaches its own sockets, and not the ones that these tests open beside it."""

import errno
import select
import socket
import uuid

import pytest

TRY = """
import socket

def attempt(action, *arguments):
    try:
        action(*arguments)
        print(0)
    except OSError as error:
        print(error.errno)
"""
WAYS = ["connect", "sendto", "sendmsg", "sendmmsg", "send", "unix"]


class Services:
    def __init__(self, folder):
        self.tcp = socket.create_server(("127.0.0.1", 0))
        self.udp = socket.socket(type=socket.SOCK_DGRAM)
        self.udp.bind(("127.0.0.1", 0))
        self.unix = socket.create_server(str(folder / "service"), family=socket.AF_UNIX)
        self.abstract = socket.create_server(f"\0{uuid.uuid4()}", family=socket.AF_UNIX)
        self.all = [self.tcp, self.udp, self.unix, self.abstract]

    def reached(self):
        return select.select(self.all, [], [], 0)[0]

    def target(self, way):
        if way == "unix":
            return self.unix.getsockname()
        return (self.tcp if way == "connect" else self.udp).getsockname()[1]


@pytest.fixture
def services(workspace):
    opened = Services(workspace.allowed)
    yield opened
    for service in opened.all:
        service.close()


def try_every_way(workspace, reach, services):
    script = "; ".join(f"{reach} {way} {services.target(way)}" for way in WAYS)
    run = workspace.shell(f"{script}; {reach} own 0")
    return dict(zip([*WAYS, "own"], map(int, run.stdout.split()), strict=True)), run.refusals


def test_other_services_are_refused(any_kernel, program, services):
    errors, refusals = try_every_way(any_kernel, program("reach"), services)
    assert errors == dict.fromkeys(WAYS, errno.EACCES) | {"own": 0}
    assert services.reached() == []
    assert refusals == [
        ("connection", f"127.0.0.1:{services.target('connect')}"),
        *[("datagram", f"127.0.0.1:{services.target('send')}")] * 4,
        ("connection", services.target("unix")),
    ]


def test_a_static_program_is_refused_too(supervised, program, services):
    errors, refusals = try_every_way(supervised, program("reach", "-static"), services)
    # Where a container forbids borrowing its socket, the program cannot even connect it.
    assert errors.pop("send") in (errno.EPIPE, errno.EACCES)
    assert errors == dict.fromkeys(set(WAYS) - {"send"}, errno.EACCES) | {"own": 0}
    assert services.reached() == []
    assert len(refusals) == len(WAYS) - 1


@pytest.mark.parametrize("flags", [(), ("-static",)])
def test_an_open_network_refuses_nothing(workspace, program, services, flags):
    workspace.network_options = {"network": True}
    errors, refusals = try_every_way(workspace, program("reach", *flags), services)
    assert (set(errors.values()), refusals) == ({0}, [])
    assert services.reached() == [services.tcp, services.udp, services.unix]


def test_the_open_port_can_be_reached(workspace, program, services):
    workspace.network_options = {"open_port": services.target("connect")}
    try_every_way(workspace, program("reach"), services)
    assert services.reached() == [services.tcp]


def test_other_names_for_a_service_are_refused(any_kernel, services):
    port, path = services.target("connect"), services.target("unix")
    run = any_kernel.python(
        TRY
        + f"""
unix = lambda: socket.socket(socket.AF_UNIX)
os.symlink("{path}", "link")
attempt(unix().connect, "link")
attempt(unix().connect, {services.abstract.getsockname()})
attempt(socket.socket().connect, ("localhost", {port}))
attempt(socket.socket().connect, ("0.0.0.0", {port}))
# Neither a failed bind nor the same port at another address makes the service the job's own.
attempt(unix().bind, "{path}")
attempt(unix().connect, "{path}")
twin = socket.create_server(("127.0.0.2", {port}))
attempt(socket.socket().connect, ("127.0.0.1", {port}))
attempt(socket.socket().connect, ("127.0.0.2", {port}))
"""
    )
    refused = errno.EACCES
    expected = [*[refused] * 4, errno.EADDRINUSE, refused, refused, 0]
    assert list(map(int, run.stdout.split())) == expected
    assert services.reached() == []


def test_ipv6(any_kernel, services):
    try:
        service = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no IPv6")
    with service:
        port, mapped = service.getsockname()[1], services.target("connect")
        run = any_kernel.python(
            TRY
            + f"""
attempt(socket.socket(socket.AF_INET6).connect, ("::1", {port}))
attempt(socket.socket(socket.AF_INET6).connect, ("::ffff:127.0.0.1", {mapped}))
own = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
for host in ("::1", "127.0.0.1"):
    attempt(socket.create_connection, (host, own.getsockname()[1]))
"""
        )
    assert list(map(int, run.stdout.split())) == [errno.EACCES, errno.EACCES, 0, 0]
    assert [address for _, address in run.refusals] == [f"[::1]:{port}", f"127.0.0.1:{mapped}"]


def test_a_port_that_is_not_listening_yet_refuses_as_usual(any_kernel):
    run = any_kernel.python(
        TRY
        + """
server = socket.socket()
server.bind(("127.0.0.1", 0))
attempt(socket.create_connection, server.getsockname())
server.listen()
attempt(socket.create_connection, server.getsockname())
"""
    )
    assert (run.stdout.split(), run.refusals) == ([str(errno.ECONNREFUSED), "0"], [])


def test_what_jobs_need_keeps_working(any_kernel, services):
    run = any_kernel.python(
        f"""
        import asyncio, multiprocessing, pwd, socket

        with multiprocessing.get_context("fork").Manager() as manager:
            print(manager.list([1])[0])
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            print(pool.apply(abs, [-2]))

        async def greet():
            server = await asyncio.start_server(lambda _, out: out.write(b"3"), "localhost", 0)
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
            print((await reader.read(1)).decode())
        asyncio.run(greet())

        for name in ("in-view", "{any_kernel.allowed}/real", "\\0{uuid.uuid4()}"):
            with socket.create_server(name, family=socket.AF_UNIX) as server:
                for _ in range(2):
                    socket.socket(socket.AF_UNIX).connect(name)
                    accepted = server.accept()

        server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        server.bind(("127.0.0.1", 0))
        client.sendto(b"4", server.getsockname())
        server.sendto(*server.recvfrom(1))
        print(client.recv(1).decode())

        probe = socket.socket(type=socket.SOCK_DGRAM)
        probe.connect({services.udp.getsockname()})
        print(probe.getsockname()[0], pwd.getpwuid(0).pw_name)
        """
    )
    assert run.stdout.split() == ["1", "2", "3", "4", "127.0.0.1", "root"]
    assert (run.refusals, services.reached()) == ([], [])


def test_a_kernel_without_seccomp_is_named_as_a_weakness(workspace):
    workspace.use_kernel("no-seccomp")
    assert "Static programs can also reach the network." in workspace.guard().weaknesses()[-1]
