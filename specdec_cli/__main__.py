from specdec_cli.commands._main import main

main()
