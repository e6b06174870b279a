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

if [ "$(uname -sm)" = "Darwin x86_64" ]; then
    echo "cbor2, cryptography and zeroconf have no wheels for an Intel Mac, so they are compiled here."
    echo "That needs Rust, OpenSSL and Xcode's tools:  xcode-select --install; brew install rust openssl"
fi

uv=$(command -v uv) || {
    tools=${XDG_DATA_HOME:-$HOME/.local/share}/holon-node-installer
    python3 -m venv "$tools" ||
        refuse "Python could not make an environment." "Run: sudo apt install python3-venv"
    "$tools/bin/pip" install --quiet --upgrade --only-binary :all: uv
    uv=$tools/bin/uv
}

python=${UV_PYTHON:->=3.11,<3.14}
environment=$("$uv" tool dir)/holon-node
package=${1:-$here}
case $package in
*.whl) case $package in *://*) ;; *)
    [ -f "$package" ] || refuse "There is no file $package. Nothing was changed." "Give the path of a wheel."
    ;;
esac ;;
*) if [ "$(awk '/^MemTotal/ { print ($2 < 700000) }' /proc/meminfo 2>/dev/null)" = 1 ]; then
    echo "This machine has little memory, so the build works through the card, and is slow. It is quicker to"
    echo "run \`uv build --wheel\` on any larger machine, copy dist/*.whl here, and run:  ./install.sh WHEEL"
fi ;;
esac

# First, so that a build that fails leaves the installed version running.
if [ -d "$package" ]; then
    echo "Building. On a Pi this takes some minutes."
    built=${XDG_CACHE_HOME:-$HOME/.cache}/holon-node-installer
    rm -f "$built"/*.whl
    "$uv" build --quiet --wheel --python "$python" --out-dir "$built" "$package" ||
        refuse "The build failed, and nothing was changed. It needs 250 MB of memory and 1 GB of disk." \
            "If those are short, run \`uv build --wheel\` on another machine, and here:  ./install.sh WHEEL"
    for package in "$built"/*.whl; do :; done
fi

# A running node imports some things late, so its files must not change under it.
if grep -qsF "$environment/" /etc/systemd/system/holon-node.service &&
    systemctl is-active holon-node | grep -qxE 'active|activating'; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    echo "Stopping the node meanwhile, which makes its outputs safe."
    $sudo systemctl stop holon-node
    trap '$sudo systemctl start holon-node' EXIT
    trap 'exit 1' HUP INT TERM
fi

if grep -qsF '"models"' "$environment/uv-receipt.toml"; then
    extra='[models]'
fi

echo "Installing. On a Pi this takes a few minutes."
export UV_COMPILE_BYTECODE="${UV_COMPILE_BYTECODE:-1}"
"$uv" tool install --quiet --force --reinstall-package holon-node \
    --python "$python" --overrides "$here/overrides.txt" "$package$extra"
sync # or a power cut in the next half minute leaves empty files

# Now, so that the first watering need not wait for it. It prints a line only if there is work to do.
"$environment/bin/python" -P -m holon_plugins.precompile ||
    refuse "holon-node is installed, but cannot run code or templates yet." "Mend the above, and run this again."

bin=$("$uv" tool dir --bin)
echo "Installed $("$bin/holon-node" --version)."
case ":$PATH:" in
*":$bin:"*) ;;
*) echo "To use it in this terminal, run:  export PATH=\"$bin:\$PATH\"" ;;
esac
