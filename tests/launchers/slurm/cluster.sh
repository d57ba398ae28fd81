#!/usr/bin/env bash
# Throw-away one-node SLURM cluster for tests. Debian 12, root, no systemd, loopback only.
#
#   cluster.sh up     install missing packages, start, wait until the node is usable
#   cluster.sh down   cancel this cluster's jobs, stop the pids `up` recorded, remove its state
#
#   SLURM_TEST_DIR   state directory                     (default /var/tmp/slurm-test)
#   SLURM_TEST_PORT  first of six consecutive ports      (default 16817)
#
# It has four fake GPUs, and arrays of at most four tasks. Jobs in the partition `urgent` preempt and requeue
# those in `main` (the default) and, after a grace time, `lenient`. Its accounting has the QOS `few`, which
# lets a user submit five jobs, and a second cluster like this one, `ofenet-far`.
set -euo pipefail

DIR=${SLURM_TEST_DIR:-/var/tmp/slurm-test}
PORT=${SLURM_TEST_PORT:-16817}
GPUS=4
MARK=$DIR/.test-cluster
export SLURM_CONF=$DIR/slurm.conf PATH=$PATH:/usr/sbin:/sbin

die() { echo "cluster.sh: $*" >&2; exit 1; }

# A pid file holds "pid start-time", so a recycled pid is never taken for ours. Zombies count as gone.
started_at() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'; }
alive() {
  local pid born
  [[ -f $DIR/pids/$1 ]] && read -r pid born <"$DIR/pids/$1" &&
    [[ -n $born && $(started_at "$pid") == "$born" ]]
}
gone() { ! alive "$1"; }
await() { # seconds command...
  local end=$((SECONDS + $1)); shift
  until "$@" >/dev/null 2>&1; do ((SECONDS < end)) || return 1; sleep 0.2; done
}
start() { # name command...
  local name=$1; shift
  alive "$name" && return
  setsid "$@" </dev/null >>"$DIR/log/$name.log" 2>&1 9>&- &
  echo "$! $(started_at $!)" >"$DIR/pids/$name"
}
stop() {
  local pid _
  alive "$1" || return 0
  read -r pid _ <"$DIR/pids/$1"
  kill "$pid" 2>/dev/null || true
  await 15 gone "$1" || { kill -KILL "$pid"; await 5 gone "$1"; }
}
stop_all() { local name; for name in slurmd slurmctld far-node far slurmdbd mariadb munged; do stop "$name"; done; }
ready() { # name command...
  local name=$1; shift
  await 40 "$@" && return
  tail -n 15 "$DIR/log/$name.log" >&2
  stop_all
  die "$name did not come up; logs are in $DIR/log"
}
node_usable() { sinfo -h -o %t "$@" | grep -qxE 'idle|mix|alloc'; }
queue_empty() { [[ -z $(squeue -h) ]]; }

install_packages() {
  local want=(slurm-wlm slurmdbd mariadb-server munge iproute2) missing=() pkg rc=0 policy=/usr/sbin/policy-rc.d made=
  for pkg in "${want[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$pkg" 2>/dev/null) == installed ]] || missing+=("$pkg")
  done
  ((${#missing[@]})) || return 0
  # Keep the packages from starting their own daemons with stock settings.
  [[ -e $policy ]] || { printf '#!/bin/sh\nexit 101\n' >"$policy"; chmod +x "$policy"; made=1; }
  { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"; } \
    >"$DIR/log/apt.log" 2>&1 9>&- || rc=$?
  [[ -z $made ]] || rm -f "$policy"
  ((rc == 0)) || { tail "$DIR/log/apt.log" >&2; die "could not install ${missing[*]}"; }
}

# SLURM listens on every interface by default. With NoInAddrAny it listens on whatever the host
# name resolves to; where that is not 127.0.0.1, the daemons get a private host name.
choose_host() {
  HOST=$(hostname -s) WRAP=()
  [[ $(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}') == 127.0.0.1 ]] && return
  unshare --uts true 2>/dev/null || die "host name does not resolve to 127.0.0.1 and 'unshare --uts' is not permitted"
  HOST=localhost WRAP=(unshare --uts sh -c 'hostname localhost && exec "$@"' sh)
}

write_config() {
  cat >"$SLURM_CONF" <<CONF
ClusterName=ofenet-test
SlurmctldHost=$HOST(127.0.0.1)
SlurmctldPort=$PORT
SlurmdPort=$((PORT + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
# cred_expire is also how long a requeued job waits (stock: 120 s).
AuthInfo=socket=$DIR/munge.sock,cred_expire=10
StateSaveLocation=$DIR/state
SlurmdSpoolDir=$DIR/spool
SlurmctldPidFile=$DIR/slurmctld.pid
SlurmdPidFile=$DIR/slurmd.pid
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=$((PORT + 2))
AccountingStoragePass=$DIR/munge.sock
AccountingStorageEnforce=limits,qos
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=2
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=20
MaxArraySize=4
ReturnToService=2
GresTypes=gpu
NodeName=node0 NodeHostname=$HOST NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000 Gres=gpu:$GPUS
PartitionName=main Nodes=node0 Default=YES PriorityTier=1 MaxTime=INFINITE State=UP
PartitionName=lenient Nodes=node0 PriorityTier=1 GraceTime=300 MaxTime=120 State=UP
PartitionName=urgent Nodes=node0 PriorityTier=2 PreemptMode=OFF MaxTime=INFINITE State=UP
CONF
  sed -e "s/=ofenet-test/=ofenet-far/; s/^SlurmctldPort=.*/SlurmctldPort=$((PORT + 4))/" \
    -e "s/^SlurmdPort=.*/SlurmdPort=$((PORT + 5))/; s|$DIR/state|&-far|; s|$DIR/spool|&-far|; s|\.pid$|-far&|" \
    "$SLURM_CONF" >"$DIR/far.conf"
  install -m 600 /dev/stdin "$DIR/slurmdbd.conf" <<CONF
AuthType=auth/munge
AuthInfo=socket=$DIR/munge.sock
DbdHost=$HOST
DbdAddr=127.0.0.1
DbdPort=$((PORT + 2))
CommunicationParameters=NoInAddrAny
SlurmUser=root
PidFile=$DIR/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$((PORT + 3))
StorageUser=slurm
StoragePass=$(<"$DIR/password")
CONF
  echo "CgroupPlugin=cgroup/v1" >"$DIR/cgroup.conf" # the v2 plugin wants systemd; no cgroup is used
  : >"$DIR/gres.conf"
  for ((i = 0; i < GPUS; i++)); do
    ln -sfn /dev/null "$DIR/dev/gpu$i"
    echo "Name=gpu File=$DIR/dev/gpu$i Flags=nvidia_gpu_env" >>"$DIR/gres.conf"
  done
}

start_accounting() {
  local options=(--no-defaults --datadir="$DIR/db" --user=root --innodb-log-file-size=8M)
  local client=(mariadb --no-defaults --socket="$DIR/db.sock")
  [[ -d $DIR/db ]] || mariadb-install-db "${options[@]}" --skip-test-db >"$DIR/log/mariadb.log" 2>&1
  start mariadb mariadbd "${options[@]}" --socket="$DIR/db.sock" --bind-address=127.0.0.1 --port=$((PORT + 3))
  ready mariadb "${client[@]}" -e 'select 1'
  "${client[@]}" <<<"grant all on slurm_acct_db.* to slurm@localhost identified by '$(<"$DIR/password")'"
  start slurmdbd "${WRAP[@]}" slurmdbd -D
  ready slurmdbd sacctmgr -n list cluster
  [[ -z $(sacctmgr -n list qos few) ]] || return 0
  { sacctmgr -i add qos few set MaxSubmitJobsPerUser=5
    sacctmgr -i add cluster ofenet-test,ofenet-far qos=normal,few; } >>"$DIR/log/slurmdbd.log"
}

up() {
  [[ -e $MARK || -z $(ls -A "$DIR" 2>/dev/null) ]] || die "$DIR is not empty and was not made by this script"
  mkdir -p "$DIR"/{log,pids,state,state-far,spool,spool-far,dev}
  touch "$MARK"
  exec 9<"$MARK"; flock 9
  install_packages
  choose_host
  [[ -f $DIR/password ]] || mcookie | install -m 600 /dev/stdin "$DIR/password"
  alive slurmctld || write_config

  [[ -f $DIR/munge.key ]] || mungekey --create --keyfile "$DIR/munge.key"
  start munged munged --foreground --force --socket "$DIR/munge.sock" --key-file "$DIR/munge.key" \
    --pid-file "$DIR/munged.pid" --seed-file "$DIR/munge.seed" --origin 127.0.0.1
  ready munged munge -n -S "$DIR/munge.sock"

  start_accounting
  start far "${WRAP[@]}" slurmctld -D -f "$DIR/far.conf"
  start far-node "${WRAP[@]}" slurmd -D -N node0 -f "$DIR/far.conf"
  start slurmctld "${WRAP[@]}" slurmctld -D
  start slurmd "${WRAP[@]}" slurmd -D -N node0
  ready slurmctld node_usable
  ready far node_usable -M ofenet-far

  local open
  open=$(ss -Hltn "sport >= :$PORT and sport <= :$((PORT + 5))" | awk '$4 !~ /^127\.0\.0\.1:/ {print $4}')
  [[ -z $open ]] || { stop_all; die "listening outside loopback: $open"; }

  echo "export SLURM_CONF=$SLURM_CONF"
}

down() {
  [[ -e $MARK ]] || return 0
  exec 9<"$MARK"; flock 9
  if alive slurmctld; then
    squeue -h -o %F | sort -u | xargs -r scancel || true
    await 30 queue_empty || echo "cluster.sh: some jobs were still ending" >&2
  fi
  stop_all
  rm -rf "$DIR"
}

((EUID == 0)) || die "run as root"
case ${1:-} in
  up) up ;;
  down) down ;;
  *) die "usage: $0 up|down" ;;
esac
