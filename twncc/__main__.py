from twncc.cli import main

main(prog_name="twncc")
