#!/bin/sh
# Turns the unpacked Debian packages into an installed system. Their scripts need an ARM processor.
set -eux
export PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive
mount -t proc none /proc
ln -s mawk /usr/bin/awk
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
cd /var/cache/apt/archives
install="dpkg --install --force-depends --force-unsafe-io --force-confold"
$install base-passwd_*.deb
$install base-files_*.deb dpkg_*.deb libc6_*.deb
rm /usr/bin/awk
$install mawk_*.deb
$install ./*.deb
rm ./*.deb /usr/sbin/policy-rc.d

echo pi > /etc/hostname
echo '127.0.0.1 localhost pi' > /etc/hosts
useradd --create-home --shell /bin/bash pi
echo 'pi ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/pi

rm /first_boot.sh
mount -o remount,ro / || sync
echo "The system is installed."
echo o > /proc/sysrq-trigger
sleep 60
