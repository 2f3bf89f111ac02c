from gslpy.cli.main import main

main()
