import socket

from tests.kit.cli import InProcessCli


def test_arming_every_holon_says_whose_each_output_is(tmp_path):
    with socket.socket() as broker, InProcessCli(tmp_path / "home") as node:
        broker.bind(("127.0.0.1", 0))  # it never listens, and arming does not need it to
        node.start()
        for name in ("bed", "bed2"):
            config = f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.getsockname()[1]}\n'
            node.call("new", name=name, config=f'{config}[outputs.valve]\ntopic = "{name}"\nmax_on = "1m"\n')
        node.call("new", name="anna", human=True)
        armed = node.run("arm", "--all")
        assert armed.stdout in ("Armed: bed.valve, bed2.valve.\n", "Armed: bed2.valve, bed.valve.\n")
        assert "bed: " in armed.stderr and "bed2: " in armed.stderr
        assert node.json("arm", "--all")["outputs"] == ["valve", "valve"]
        assert node.run("arm", "--as", "bed").stdout == "Armed: valve.\n"
