from outrider_server.cli import main

main()
