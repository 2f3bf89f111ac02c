#!/usr/bin/env bash
# A one-node Slurm on loopback, for tests. Needs root and Debian's slurm-wlm and munge.
# Usage: .ci/slurm.sh start|stop DIR. Clients then need SLURM_CONF=DIR/slurm.conf.
set -euo pipefail
action=${1:?start or stop} dir=$(realpath -m "${2:?a folder for its state}")
export SLURM_CONF=$dir/slurm.conf

if [[ $action == stop ]]; then
  for daemon in slurmd slurmctld munged; do
    if [[ -f $dir/$daemon.pid ]]; then kill "$(<"$dir/$daemon.pid")" 2>/dev/null || true; fi
  done
  exit
fi

mkdir -p "$dir/state" "$dir/spool"
(umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
munged --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" --pid-file="$dir/munged.pid" \
  --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
cat >"$SLURM_CONF" <<CONF
ClusterName=gslpy
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 State=UNKNOWN
PartitionName=test Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
slurmctld
slurmd -N localhost
for _ in {1..30}; do
  if [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]]; then exit 0; fi
  sleep 1
done
echo "Slurm did not start: see the logs in $dir" >&2
exit 1
