# shellcheck shell=bash
# Many processes, under a real mpirun.

test_each_rank_writes_a_file_and_the_imbalance_shows() {
  offload trace -o t.json -- mpirun.mpich -n 3 ranks 2>err
  same "t.rank0.json t.rank1.json t.rank2.json" "$(echo t.*)"
  says 'in kernels +1.00 ms +2.00 ms +3.00 ms +1.50 +rank 2' err

  offload report --merge all.json t.rank*.json >/dev/null
  same '[1000,2000,3000]' \
    "$(events all.json 'map(select(.cat == "kernel")) | sort_by(.ts) | map(.dur + 0)')"
  same "$(summary .ranks t.rank*.json)" "$(summary .ranks all.json)"
}

test_the_wrapper_may_run_inside_mpirun() {
  mpirun.mpich -n 2 offload trace -o t.json -- ranks 2>err
  says '^t.rank0.json: ranks on ' err
  says '^t.rank1.json: ranks on ' err
}

test_ranks_left_over_from_a_larger_run_bring_a_warning() {
  OFFLOAD_TRACE=t.json mpirun.mpich -n 3 ranks
  same '[]' "$(summary .warnings t.rank*.json)"
  OFFLOAD_TRACE=t.json mpirun.mpich -n 2 ranks
  summary .warnings t.rank*.json >warnings
  says '2 different runs' warnings
}

test_a_launcher_that_gives_no_size_still_shows_leftovers() {
  local names rank_name job_name rank
  for names in PMIX_RANK:PMIX_NAMESPACE PALS_RANKID:PALS_APID; do
    rank_name=${names%:*} job_name=${names#*:}
    # The highest rank runs first, so the times alone would suggest a leftover.
    for rank in 2 1 0; do env "$rank_name=$rank" "$job_name=old" OFFLOAD_TRACE=t.json workload child; done
    same '[]' "$(summary .warnings t.rank*.json)"
    for rank in 0 1; do env "$rank_name=$rank" "$job_name=new" OFFLOAD_TRACE=t.json workload child; done
    summary .warnings t.rank*.json >warnings
    says '2 different runs' warnings
  done
}

test_names_take_the_rank_the_host_and_the_process() {
  OFFLOAD_TRACE=%h-%r-%p.json mpirun.mpich -n 2 ranks
  same "$(summary '.processes | map("\(.host)-\(.rank)-\(.pid).json")' -- *.json)" \
    "$(summary '.processes | map(.file)' -- *.json)"
  same '[0,1]' "$(summary '.ranks | map(.rank)' -- *.json)"
}

test_the_variable_of_slurm_gives_a_rank() {
  SLURM_PROCID=7 OFFLOAD_TRACE=t.json workload child
  same 7 "$(summary '.processes[0].rank' t.rank7.json)"
}
