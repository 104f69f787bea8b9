from filemover.cli.main import main

main()
