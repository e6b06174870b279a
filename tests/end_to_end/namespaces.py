"""Test hosts and small disks, in namespaces that have no name and end with the process that made them."""

import subprocess
from contextlib import ExitStack
from pathlib import Path


class Namespace:
    def __init__(self, kind="net"):
        # `cat` holds it open until its input closes, which happens even if we are killed.
        self._holder = subprocess.Popen(
            ["unshare", f"--{kind}", "sh", "-c", "echo made; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"made\n", f"could not make a {kind} namespace"
        self.kind = kind
        self.pid = self._holder.pid
        self.enter = ("nsenter", f"--target={self.pid}", f"--{kind}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._holder:
            self._holder.kill()

    def run(self, *command, stdin=""):
        done = subprocess.run([*self.enter, *map(str, command)], input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    def configure(self, *lines):
        self.run("ip", "-batch", "-", stdin="\n".join(lines))


class LanHost(Namespace):
    def __init__(self, switch, number):
        super().__init__()
        self._switch = switch
        self._port = f"port{number}"
        switch.configure(
            f"link add {self._port} type veth peer name eth0 netns {self.pid}",
            f"link set {self._port} master switch up",
        )
        self.configure("link set lo up", "link set eth0 up")
        self.renumber(number)

    def renumber(self, number):
        self.ip = f"10.77.0.{number}"
        self.run("ip", "-4", "address", "flush", "dev", "eth0")
        self.configure(f"address add {self.ip}/24 dev eth0")

    def cut_off(self):
        """Packets vanish, and the host is not told."""
        self._switch.configure(f"link set {self._port} nomaster")

    def plug_in(self):
        self._switch.configure(f"link set {self._port} master switch")

    def block_multicast(self):
        """On the way in, as an access point does: the sender sees no error."""
        rules = """table inet wifi { chain in {
            type filter hook input priority 0
            meta pkttype multicast drop
        }; }"""
        self.run("nft", "-f", "-", stdin=rules)


class Lan(ExitStack):
    """Hosts on one switch. None has a default route, and nothing leads out."""

    def __init__(self):
        super().__init__()
        self._switch = self.enter_context(Namespace())
        self._switch.configure("link add switch type bridge", "link set switch up")
        self._hosts = 0

    def host(self):
        self._hosts += 1
        return self.enter_context(LanHost(self._switch, self._hosts))

    def household(self, *, keeps_ports=True):
        """The LAN stands in for the internet. A NAT that does not keep ports defeats hole punching."""
        return self.enter_context(Household(self.host(), keeps_ports=keeps_ports))


class Household(Namespace):
    """A host with a private address, behind a router of its own that does NAT and lets no caller in."""

    def __init__(self, router, *, keeps_ports):
        super().__init__()
        self.router = router
        self.ip = "192.168.7.2"
        router.configure(
            f"link add inside type veth peer name eth0 netns {self.pid}",
            "address add 192.168.7.1/24 dev inside",
            "link set inside up",
        )
        self.configure(
            "link set lo up",
            f"address add {self.ip}/24 dev eth0",
            "link set eth0 up",
            "route add default via 192.168.7.1",
        )
        router.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        rules = f"""table ip router {{
            chain out {{
                type nat hook postrouting priority srcnat
                oifname eth0 masquerade {"" if keeps_ports else "fully-random"}
            }}
            chain in {{
                type filter hook input priority 0
                iifname eth0 drop
            }}
            chain through {{
                type filter hook forward priority 0
                iifname eth0 ct state new drop
            }}
        }}"""
        router.run("nft", "-f", "-", stdin=rules)


class Disk(Namespace):
    """A tmpfs that `folder` leads to."""

    def __init__(self, folder, megabytes):
        super().__init__("mount")
        point = folder.with_name(f"{folder.name}.mount")
        point.mkdir()
        self.run("mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", point)
        folder.symlink_to(Path(f"/proc/{self.pid}/root{point}"))
        self._point = point
        self._filler = folder / "filler"
        self._bytes = megabytes << 20

    def fill(self, leave_bytes=0):
        with self._filler.open("ab", buffering=0) as filler:
            assert filler.write(bytes(self._bytes + 1)) <= self._bytes
            filler.truncate(filler.tell() - leave_bytes)

    def make_read_only(self):
        self.run("mount", "-o", "remount,ro", self._point)

    def make_room(self):
        self._filler.unlink()
