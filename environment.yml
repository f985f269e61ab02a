name: twncc
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - verilator>=5.036
  - yosys
  - iverilog
  - make
  - c-compiler
