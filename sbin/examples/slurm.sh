#!/bin/bash
# A cluster for the length of one Slurm job: a namenode on its first node, and a datanode on each.
# Submit it from a folder that all nodes share, with verbline on the PATH:
#
#   sbatch --nodes 4 slurm.sh COMMAND [ARGUMENT]...
#
# COMMAND finds the cluster through VERBLINE_CONF_DIR. SCRATCH_DISK is a local disk on each node.
#SBATCH --job-name verbline
#SBATCH --ntasks-per-node 1
# For the daemons, and for COMMAND on the first node.
#SBATCH --cpus-per-task 4
#SBATCH --mem 8G
#SBATCH --propagate=NONE
set -euo pipefail
shared=$PWD/verbline-$SLURM_JOB_ID
state=${SCRATCH_DISK:-/tmp}/verbline-$SLURM_JOB_ID
contact=$shared/contact.toml
settings=(
    -D "fs.defaultFS=hdfs://${NAMENODE_HOST:-0.0.0.0}:0"
    -D "hadoop.tmp.dir=$state/\${host.name}"
    -D "ipc.secret.file=$shared/secret"
    -D "dfs.replication=$((SLURM_JOB_NUM_NODES < 3 ? SLURM_JOB_NUM_NODES : 3))"
)

finish() {
    # srun would answer a signal of its own by killing the datanodes outright.
    for step in $(squeue --noheader --steps --jobs "$SLURM_JOB_ID" --format '%i %j' | awk '$2 == "datanode" {print $1}'); do
        scancel --signal TERM "$step"
    done
    kill "$namenode" 2>/dev/null || true
    wait
    srun --overlap rm -rf "$state"
    rm -rf "$shared"
}

verbline "${settings[@]}" namenode -format
verbline "${settings[@]}" namenode --contact "$contact" &
namenode=$!
trap finish EXIT
srun --overlap --cpus-per-task "${SLURM_CPUS_PER_TASK:-1}" --job-name datanode verbline --config "$contact" datanode &
verbline --config "$contact" -D dfs.client.retry.time=5m dfsadmin -wait "$SLURM_JOB_NUM_NODES"

VERBLINE_CONF_DIR=$contact "$@"
