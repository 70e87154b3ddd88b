from etdi.ui.cli import main

main()
