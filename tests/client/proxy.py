import contextlib
import select
import socket
import socketserver
import threading


class LossyProxy(socketserver.ThreadingTCPServer):
    """Stands before a test's sidecar. It cuts the connection in place of passing on a reply that holds `lose`."""

    daemon_threads = True

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), None)
        host, _, port = upstream.rpartition(":")
        self._upstream = (host, int(port))
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.lose = None
        self.losses_left = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, caller, _):
        with contextlib.suppress(OSError), socket.create_connection(self._upstream) as sidecar:
            while True:
                for source in select.select([caller, sidecar], [], [])[0]:
                    if not (data := source.recv(65_536)):
                        return
                    if source is sidecar and self.losses_left and self.lose in data:
                        self.losses_left -= 1
                        return
                    (caller if source is sidecar else sidecar).sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
