#!/busybox sh
# The first process: loads the drivers for the card, and hands over to the system on it.
/busybox mkdir -p /dev /proc /card
/busybox mount -t devtmpfs none /dev
for module in /modules/*; do /busybox insmod "$module"; done
until [ -b /dev/vda ]; do /busybox sleep 0.1; done
/busybox mount -t ext4 -o noatime /dev/vda /card
/busybox mount --move /dev /card/dev
[ -f /card/first_boot.sh ] && init=/first_boot.sh || init=/sbin/init
exec /busybox switch_root /card $init
