#!/bin/sh
# Installs or upgrades holon-node for this user, with no compiler:  ./install.sh [--models] [WHEEL]
# --models adds the SDKs that agents and MCP servers need. An upgrade keeps them.
set -eu
extra=
if [ "${1:-}" = --models ]; then
    extra='[models]'
    shift
fi
here=$(cd "$(dirname "$0")" && pwd)

refuse() {
    printf 'Error: %s\n       %s\n' "$1" "$2" >&2
    exit 1
}

# Not `uname -m`: the 32-bit Raspberry Pi OS runs a 64-bit kernel on a Pi 4 or 5.
[ "$(getconf LONG_BIT)" = 64 ] ||
    refuse "This system is 32-bit, and holon-node needs a 64-bit one. Nothing was installed." \
        "Write Raspberry Pi OS Lite (64-bit) to the card. It runs on a Pi 3, 4, 5 or Zero 2, and on no older one."
[ "$(id -u)" != 0 ] || [ "${SUDO_USER:-root}" = root ] ||
    refuse "Under sudo it would be installed for root." "Run it without sudo."

uv=$(command -v uv) || {
    tools=${XDG_DATA_HOME:-$HOME/.local/share}/holon-node-installer
    python3 -m venv "$tools" ||
        refuse "Python could not make an environment." "Run: sudo apt install python3-venv"
    "$tools/bin/pip" install --quiet --upgrade --only-binary :all: uv
    uv=$tools/bin/uv
}

# A running node imports some things late, so its files must not change under it.
if grep -qsF "$("$uv" tool dir)/holon-node/" /etc/systemd/system/holon-node.service &&
    systemctl is-active --quiet holon-node; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    echo "Stopping the node meanwhile, which makes its outputs safe."
    $sudo systemctl stop holon-node
    trap '$sudo systemctl start holon-node' EXIT
    trap 'exit 1' HUP INT TERM
fi

if grep -qsF '"models"' "$("$uv" tool dir)/holon-node/uv-receipt.toml"; then
    extra='[models]'
fi

echo "Installing. On a Pi this takes a few minutes."
export UV_COMPILE_BYTECODE="${UV_COMPILE_BYTECODE:-1}"
"$uv" tool install --quiet --force --reinstall-package holon-node \
    --python "${UV_PYTHON:->=3.11,<3.14}" --overrides "$here/overrides.txt" "${1:-$here}$extra"

bin=$("$uv" tool dir --bin)
echo "Installed $("$bin/holon-node" --version)."
case ":$PATH:" in
*":$bin:"*) ;;
*) echo "To use it in this terminal, run:  export PATH=\"$bin:\$PATH\"" ;;
esac
