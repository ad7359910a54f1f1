from tachy.cli import main

main()
