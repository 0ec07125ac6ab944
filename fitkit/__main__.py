from fitkit.cli import main

main()
