"""A loopback relay in front of a server. It can cut one process off while the others go on."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import psutil

LOOPBACK = "127.0.0.1"


class Network:
    def __init__(self):
        self._sockets = ExitStack()
        self._lock = threading.Lock()
        self._lines = set()
        self._cut = {}
        """Each process that is cut off, with the lines that it is known to have."""

    def relay(self, port):
        """Returns a port that leads to this one."""
        listener = self._sockets.enter_context(socket.create_server((LOOPBACK, 0)))
        self._sockets.callback(_hang_up, listener)
        _start(self._accept, listener, port)
        return listener.getsockname()[1]

    @contextmanager
    def cut(self, pid, *, lossy=False):
        """Nothing passes either way, and nobody is told. What was sent arrives afterwards, unless it is `lossy`."""
        with self._lock:
            self._cut[pid] = held = _lines_of(pid, self._lines)
            for line in held:
                line.open.clear()
        try:
            yield
        finally:
            with self._lock:
                for line in self._cut.pop(pid):
                    if lossy:
                        line.drop()
                    line.open.set()

    def close(self):
        self._sockets.close()
        for line in list(self._lines):
            line.drop()

    def _accept(self, listener, port):
        with suppress(OSError):
            while True:
                line = _Line(*listener.accept())
                with self._lock:
                    self._lines.add(line)
                    for pid, held in self._cut.items():
                        if _lines_of(pid, [line]):
                            held.append(line)
                            line.open.clear()
                _start(self._serve, line, port)

    def _serve(self, line, port):
        with line.near, line.far:
            with suppress(OSError):
                line.far.connect((LOOPBACK, port))
                back = _start(line.carry, line.far, line.near)
                line.carry(line.near, line.far)
                back.join()
            with self._lock:
                self._lines.remove(line)


class _Line:
    def __init__(self, near, address):
        self.near, self.far, self.port = near, socket.socket(), address[1]
        self.open = threading.Event()
        self.open.set()

    def carry(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self.open.wait()
                sink.sendall(data)
        self.open.wait()
        self.drop()

    def drop(self):
        _hang_up(self.near)
        _hang_up(self.far)


def _lines_of(pid, lines):
    with suppress(psutil.NoSuchProcess):
        ports = {it.laddr.port for it in psutil.Process(pid).net_connections("tcp4")}
        return [line for line in lines if line.port in ports]
    return []


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _start(target, *args):
    (thread := threading.Thread(target=target, args=args, daemon=True)).start()
    return thread
