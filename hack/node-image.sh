#!/usr/bin/env bash
# Turns unpacked Debian packages into a machine that qemu can boot. hack/tools.sh calls it.
#
#   hack/node-image.sh DIR
#
# DIR/host holds qemu, mke2fs and kmod, and DIR/guest the machine's files. The result is DIR/bin/qemu-node, which
# boots the machine and passes its arguments on to qemu, and DIR/bin/busybox. The machine unpacks its second disk, a
# tar archive, over its root, and runs /boot.sh from it. What it writes is gone when qemu ends.
set -euo pipefail

dir=$(cd "$1" && pwd)
host=$dir/host
guest=$dir/guest
export LD_LIBRARY_PATH=$host/usr/lib/x86_64-linux-gnu:$host/lib/x86_64-linux-gnu
export PATH=$host/usr/sbin:$host/sbin:$host/usr/bin:$host/bin:$PATH

# kmod is the program that its name at the start says.
depmod() (exec -a depmod kmod "$@")
modprobe() (exec -a modprobe kmod "$@")

# Packages count on a merged /usr, and on links that their install scripts would have made.
for folder in bin sbin lib lib64; do
	mkdir -p "$guest/$folder" "$guest/usr/$folder"
	cp -a --remove-destination "$guest/$folder/." "$guest/usr/$folder/"
	rm -rf "${guest:?}/$folder"
	ln -s "usr/$folder" "$guest/$folder"
done
for program in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
	ln -sf xtables-nft-multi "$guest/usr/sbin/$program"
done
busybox=$dir/bin/busybox
mkdir -p "$dir/bin" "$guest"/{dev,proc,sys,run,tmp,var/log}
cp "$guest/usr/bin/busybox" "$busybox"
for program in $("$busybox" --list); do
	if [[ ! -e $guest/usr/bin/$program && ! -L $guest/usr/bin/$program && ! -L $guest/usr/sbin/$program &&
		! -e $guest/usr/sbin/$program ]]; then
		ln -s busybox "$guest/usr/bin/$program"
	fi
done
ln -sfn ../run "$guest/var/run"
rm -rf "$guest"/usr/share/{doc,man,locale}

kernel=$(ls "$guest/usr/lib/modules")
depmod -b "$guest" "$kernel"
mv "$guest/boot/vmlinuz-$kernel" "$dir/kernel"

# The initramfs only loads the drivers of the disk, and mounts it.
initramfs=$dir/initramfs.d
mkdir -p "$initramfs"/{dev,root,modules}
cp "$busybox" "$initramfs/busybox"
{
	echo '#!/busybox sh'
	modprobe --dirname "$guest" --set-version "$kernel" --show-depends --all virtio_pci virtio_blk ext4 |
		awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
		while read -r module; do
			cp "$module" "$initramfs/modules/"
			echo "/busybox insmod /modules/${module##*/}"
		done
	cat <<-'END'
		/busybox mount -t devtmpfs dev /dev
		/busybox mount -t ext4 /dev/vda /root
		/busybox tar -x -f /dev/vdb -C /root
		exec /busybox switch_root /root /bin/sh /boot.sh
	END
} >"$initramfs/init"
chmod +x "$initramfs/init"
(cd "$initramfs" && find . | "$busybox" cpio -o -H newc) >"$dir/initramfs"

mke2fs -q -t ext4 -O ^has_journal -d "$guest" "$dir/root.img" 16G
rm -rf "$guest" "$initramfs"

# Without acceleration the machine runs anywhere, also inside another virtual machine. Its clock is then only
# steady with one CPU, and if the kernel trusts the time stamp counter.
cat >"$dir/bin/qemu-node" <<'END'
#!/bin/sh
root=$(cd "$(dirname "$0")/.." && pwd)
libraries=$root/host/usr/lib/x86_64-linux-gnu
export LD_LIBRARY_PATH="$libraries:$root/host/lib/x86_64-linux-gnu" QEMU_MODULE_DIR="$libraries/qemu"
exec "$root/host/usr/bin/qemu-system-x86_64" -L "$root/host/usr/share/qemu" -L "$root/host/usr/share/seabios" \
	-nodefaults -no-user-config -no-reboot -display none -serial stdio -accel tcg -cpu qemu64 -smp 1 \
	-kernel "$root/kernel" -initrd "$root/initramfs" \
	-append 'console=ttyS0 quiet panic=-1 tsc=reliable clocksource=tsc mitigations=off' \
	-drive "file=$root/root.img,if=virtio,format=raw,snapshot=on" "$@"
END
chmod +x "$dir/bin/qemu-node"
