#!/usr/bin/env bash
# Runs a command in new cgroups and namespaces, where a kubelet can do no harm to the machine and reach no network.
set -euo pipefail

if [ $$ != 1 ]; then
  own=() made=()
  leave() {
    for group in "${own[@]}"; do echo $$ >"$group/cgroup.procs"; done
    for group in "${made[@]}"; do find "$group" -depth -type d -delete; done
  }
  trap leave EXIT
  while IFS=: read -r _ controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}$path
    if [ -n "$controllers" ] && [ -d "$parent" ]; then
      child=$parent/tutti-e2e-$$
      mkdir "$child"
      own+=("$parent") made+=("$child")
      if [ "$controllers" = cpuset ]; then
        for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$child/$file"; done
      fi
      echo $$ >"$child/cgroup.procs"
    fi
  done <<<"$(cat /proc/self/cgroup)"
  unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc bash "$0" "$@"
  exit
fi

mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  if [ -n "$controllers" ]; then
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  fi
done <<<"$(cat /proc/self/cgroup)"
for folder in /run /var/lib /var/log /var/tmp /var/cache; do mount -t tmpfs tmpfs $folder; done

# The kubelet wants the kernel's log, and would set these for the whole machine. It gets stand-ins.
mount --bind /dev/null /dev/kmsg
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
hostname e2e
ip link set lo up

# The shell stays process 1, which has to reap the containers' orphans.
"$@" &
wait $!
