from sandward.cli.main import main

main()
