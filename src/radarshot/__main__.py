from radarshot.cli import main

main()
