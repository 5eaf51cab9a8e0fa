from chili_edge.cli.main import main

main()
