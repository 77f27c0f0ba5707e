from clrepro.cli.main import main

main()
