from holon_node.cli import main

main()
