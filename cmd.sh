# shellcheck shell=bash
# How run.sh starts its jobs, unless --cmd says otherwise:
#   local                               on this machine
#   "slurm --partition=cpu --mem=4G"    on Slurm, without Kaldi
#   "queue.pl --mem 4G"                 through Kaldi's run.pl, queue.pl or slurm.pl
export gslpy_cmd=local
