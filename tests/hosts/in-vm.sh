#!/usr/bin/env bash
# Run COMMAND as root on a kernel of its own, which has what the host's may lack: project quotas, and cgroup v2.
# It is User-Mode Linux, with no network. It sees the host's files read-only, and has a /tmp of its own and
# empty disks at /mnt/ext4 and /mnt/xfs. COMMAND is the only service of a systemd that has none of the host's units.
# Needs Debian's packages, on x86-64.
# Usage: in-vm.sh COMMAND...
set -euo pipefail
"$(dirname "$(realpath "$0")")/../../scripts/install-tools.sh" linux.uml mkfs.xfs kmod ip dbus-user-session
work=$(mktemp -d /var/tmp/sandward-vm.XXXXXX)
trap 'rm -rf "$work"' EXIT
truncate -s 400M "$work"/{ext4,xfs}
/usr/sbin/mkfs.ext4 -q -O quota,project -E quotatype=prjquota "$work/ext4"
/usr/sbin/mkfs.xfs -q "$work/xfs"

cat >"$work/init" <<EOF
#!/bin/bash
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t cgroup2 cgroups /sys/fs/cgroup
mkdir /dev/pts /dev/shm; mount -t devpts pts /dev/pts
for folder in /tmp /mnt /run /dev/shm; do mount -t tmpfs scratch \$folder; done
for module in quota/quota_tree quota/quota_v2 overlayfs/overlay; do insmod /usr/lib/uml/modules/*/kernel/fs/\$module.ko; done
mkdir /mnt/{ext4,xfs}; mount -o prjquota /dev/ubda /mnt/ext4; mount -o prjquota /dev/ubdb /mnt/xfs
ip link set lo up
SYSTEMD_UNIT_PATH=$work/units:/run/systemd/transient SYSTEMD_GENERATOR_PATH=$work/none \\
  exec /lib/systemd/systemd --unit=command.service --show-status=no --log-target=console --log-level=warning
EOF
cat >"$work/command" <<EOF
#!/bin/bash
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
cd $(printf %q "$PWD") && $(printf '%q ' "$@")
echo "The command exited with \$?."
echo o >/proc/sysrq-trigger; sleep 60
EOF
chmod +x "$work"/{init,command}
mkdir "$work/units"
for target in sysinit basic; do echo '[Unit]' >"$work/units/$target.target"; done
printf '[Service]\nExecStart=%s\nStandardOutput=file:/dev/console\nTasksMax=infinity\n' "$work/command" \
  >"$work/units/command.service"
linux.uml mem=2G root=/dev/root rootfstype=hostfs ro "ubd0=$work/ext4" "ubd1=$work/xfs" "init=$work/init" \
  "uml_dir=$work" con=null con0=null,fd:1 quiet </dev/null 2>&1 | tee "$work/console"
grep -q '^The command exited with 0\.' "$work/console"
