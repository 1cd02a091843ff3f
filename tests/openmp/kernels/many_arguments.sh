# shellcheck shell=bash disable=SC2154 # the runner sets the configuration
# A region may use more variables than a call usually has arguments.

# ON: ours 22, stock 22
test_a_kernel_takes_1500_arguments() {
  {
    echo 'int main(void) { long sum = 0;'
    seq 1500 | sed 's/.*/long v& = &;/'
    echo '#pragma omp target map(sum)'
    echo "sum = 0$(seq 1500 | sed 's/.*/ + & * v&/' | tr -d '\n');"
    echo 'return sum != 1500L * 1501 * 3001 / 6; }'
  } >many.c
  build "$PWD/many.c" -O0
  run ./many
}
