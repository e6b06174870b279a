#!/bin/sh
# Points pip and uv at the disk of packages, and connects the serial line of the devices to Mosquitto.
set -eu
[ ! -f /etc/pip.conf ] || exit 0
printf '[global]\nno-index = true\nfind-links = /mnt/pypi\n' > /etc/pip.conf
mkdir -p /etc/uv
printf 'no-index = true\nfind-links = ["/mnt/pypi"]\n' > /etc/uv/uv.toml
cp /mnt/guest/write_notes.py /usr/local/bin

cat > /usr/local/bin/devices <<'END'
#!/bin/sh
until [ -c /dev/virtio-ports/devices ]; do sleep 1; done
exec 3<> /dev/virtio-ports/devices
mosquitto_sub -v -t 'cmnd/#' >&3 &
awk -W interactive '{ to = "mosquitto_pub -l -t " $1; print $2 | to; fflush(to) }' <&3
END
chmod +x /usr/local/bin/devices
cat > /etc/systemd/system/devices.service <<'END'
[Unit]
After=mosquitto.service
Before=holon-node.service
[Service]
ExecStart=/usr/local/bin/devices
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
END
systemctl enable --quiet --now devices
