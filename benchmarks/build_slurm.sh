#!/bin/sh
# Build on a one-node SLURM, kill a job midway, and compare with a local build.
# Run as root with Debian's slurm-wlm, munge and iproute2, and this project's `python` first on the PATH.
# The cluster lives in a temporary folder and in a network namespace that has only loopback.
set -eu

if [ "${1:-}" != inside ]; then
    exec unshare --net sh "$0" inside
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # or getaddrinfo takes the machine for one without IPv4

cluster=$(mktemp -d /tmp/atlas-slurm.XXXXXX)
chmod 755 "$cluster"
daemons=
trap 'kill $daemons || true; wait; rm -rf "$cluster"' EXIT
trap 'exit 130' INT TERM

node=$(hostname -s)
export SLURM_CONF="$cluster/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=atlas
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$cluster/munge.socket
StateSaveLocation=$cluster
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=main Nodes=$node Default=YES State=UP
CONF

mungekey --create --keyfile="$cluster/munge.key"
munged --foreground --key-file="$cluster/munge.key" --socket="$cluster/munge.socket" \
    --pid-file="$cluster/munged.pid" --seed-file="$cluster/munged.seed" 2> "$cluster/munged.log" &
daemons=$!
sleep 1
slurmctld -D 2> "$cluster/slurmctld.log" &
daemons="$daemons $!"
slurmd -D 2> "$cluster/slurmd.log" &
daemons="$daemons $!"

for _ in $(seq 30); do
    [ "$(timeout 1 sinfo --noheader --format=%T)" = idle ] && ready=yes && break
    sleep 1
done
if [ -z "${ready:-}" ]; then
    tail "$cluster"/*.log
    exit 1
fi
sinfo --version
python "$(dirname "$0")/build_faults.py" slurm
