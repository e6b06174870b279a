"""A real ngircd on loopback, and one end of an IRC connection for a test to speak through."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import trio

from tests.needs import need_program
from tests.node.automation.sandbox.servers import certificate, free_port

CONFIG = """
[Global]
Name = irc.test
Info = test
Listen = 127.0.0.1
Ports = {port}
MotdPhrase = hello
Password = {password}
[Limits]
MaxConnectionsIP = 0
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
IncludeDir = {folder}/none
[SSL]
CertFile = {folder}/certificate.pem
KeyFile = {folder}/key.pem
DHFile = {folder}/dh.pem
Ports = {tls_port}
"""
PASSWORD = "open sesame"


class Ngircd:
    def __enter__(self):
        self.program = shutil.which("ngircd", path="/usr/sbin") or need_program("ngircd")
        # Started by root, it becomes nobody, who cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="ngircd-"))
        self.port, self.tls_port, self.process = free_port(), free_port(), None
        self.ca = certificate(self.folder)[0].read_text()
        group = ["genpkey", "-genparam", "-algorithm", "DH", "-pkeyopt", "group:ffdhe2048"]
        subprocess.run(["openssl", *group, "-out", self.folder / "dh.pem"], check=True)
        (self.folder / "none").mkdir()
        (self.folder / "conf").write_text(CONFIG.format(**vars(self), password=PASSWORD))
        for each in (self.folder, *self.folder.iterdir()):
            each.chmod(0o755)
        self.start()
        return self

    def start(self):
        command = [self.program, "-n", "-f", self.folder / "conf"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    async def person(self, nick, channel="#garden"):
        with trio.fail_after(60):
            while True:
                try:
                    person = Talker(await trio.open_tcp_stream("127.0.0.1", self.port))
                    break
                except OSError:
                    await trio.sleep(0.02)
        await person.send(f"PASS :{PASSWORD}", f"NICK {nick}", "USER u 0 * :u", f"JOIN {channel}")
        await person.hears(" 366 ")
        return person


class Talker:
    def __init__(self, stream):
        self.stream, self.unread, self.lines = stream, b"", []

    async def send(self, *lines):
        raw = (each if isinstance(each, bytes) else each.encode() for each in lines)
        await self.stream.send_all(b"".join(each + b"\r\n" for each in raw))

    async def hears(self, words=""):
        """The next line with these words. Every line must be UTF-8, and fit IRC."""
        with trio.move_on_after(60):
            while True:
                while b"\r\n" not in self.unread:
                    self.unread += (chunk := await self.stream.receive_some())
                    assert chunk, self.lines
                line, self.unread = self.unread.split(b"\r\n", 1)
                assert len(line) <= 510 and not set(line) & set(b"\r\n\0")
                self.lines.append(line.decode())
                if words in self.lines[-1]:
                    return self.lines[-1]
        raise AssertionError(f"no {words!r} in {self.lines}")

    async def asks(self, text):
        await self.send(f"PRIVMSG #garden :holon: {text}")
        return (await self.hears("PRIVMSG #garden")).partition(" :")[2]
