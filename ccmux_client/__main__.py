from ccmux_client.cli import main

main()
