from redfarm.cli import main

main()
